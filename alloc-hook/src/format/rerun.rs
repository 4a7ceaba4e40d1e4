//! The command that runs one test again.

/// Cargo's flags that decide which tests are built, and whether each takes a value.
const BUILD: [(&str, bool); 6] = [
    ("--features", true),
    ("-F", true),
    ("--all-features", false),
    ("--no-default-features", false),
    ("--release", false),
    ("-r", false),
];
const PACKAGES: [(&str, bool); 5] = [
    ("--package", true),
    ("-p", true),
    ("--exclude", true),
    ("--workspace", false),
    ("--all", false),
];

/// Quoted for a POSIX shell. `cargo` is the command line of the Cargo or nextest that ran the test.
pub fn of_test(test: &str, package: &str, cargo: &[String]) -> Option<String> {
    // pytest names a test by its file.
    if test.contains(".py::") {
        return shlex::try_join(["pytest", test]).ok();
    }
    let (build, mut packages) = (flags(cargo, &BUILD), flags(cargo, &PACKAGES));
    // A feature may be another package's, so with features the packages stay as they were chosen.
    if packages.is_empty()
        || !build.iter().any(|it| it.starts_with("--features") || it.starts_with("-F"))
    {
        packages = if package.is_empty() { Vec::new() } else { vec!["-p", package] };
    }
    let filter = ["--", "--exact", test, "--include-ignored"];
    shlex::try_join(["cargo", "test"].into_iter().chain(packages).chain(build).chain(filter)).ok()
}

fn flags<'a>(words: &'a [String], wanted: &[(&str, bool)]) -> Vec<&'a str> {
    let mut words = words.iter().map(String::as_str).take_while(|&word| word != "--");
    let mut found = Vec::new();
    while let Some(word) = words.next() {
        for &(flag, has_value) in wanted {
            let value = word.strip_prefix(flag).filter(|_| has_value);
            if word == flag || value.is_some_and(|it| it.starts_with('=') || flag.len() == 2) {
                found.push(word);
                found.extend((value == Some("")).then(|| words.next()).flatten());
            }
        }
    }
    found
}
