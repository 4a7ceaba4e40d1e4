//! The command that reruns the test which reached a row.

use retry_coverage::data::row::is_test_name;

use crate::dataset::Entry;

/// Quoted for a POSIX shell. `None` if the row's thread was not a test's.
pub fn command(entry: &Entry) -> Option<String> {
    let package = ["-p", &entry.package].into_iter().filter(|_| !entry.package.is_empty());
    let words = ["cargo", "test"].into_iter().chain(package).chain(["--", "--exact", &entry.test]);
    is_test_name(&entry.test).then(|| shlex::try_join(words).ok())?
}
