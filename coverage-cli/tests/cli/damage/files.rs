//! Whatever a damaged program does to its files is undone.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use super::{RECORD, parser};
use crate::support::Sandbox;

/// On a bad magic number it "repairs" its store. With an argument it then signals that process.
const STORE: &str = r#"
    int main(int count, char **words) {
        unsigned buffer[2];
        FILE *log = fopen("db/log", "a");
        CHECK(log && fputs("opened\n", log) > 0 && !fclose(log) && !close(creat("db/lock", 0600)));
        CHECK(read(open("db/in", O_RDONLY), buffer, 8) == 8);
        if (!memcmp(buffer, "HEAD", 4)) return 0;
        CHECK(!truncate("db/in", 1) && !unlink("db/old/table") && !rmdir("db/old") && !rename("db/index", "db/lost"));
        CHECK(!mkdir("db/new", 0700) && !rename("db/lock", "db/unread"));
        if (count > 1) kill(getppid(), atoi(words[1])), pause();
        return 1;
    }
"#;

fn store() -> Sandbox {
    let sandbox = parser(&format!("#include <signal.h>\n{STORE}"), b"");
    for name in ["in", "log", "unread", "old/table", "index/a/b"] {
        sandbox.write(&format!("db/{name}"), RECORD);
    }
    fs::create_dir(sandbox.path("tmp")).unwrap();
    sandbox
}

fn contents(sandbox: &Sandbox) -> BTreeMap<std::path::PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(sandbox.path("db")).into_iter().map(Result::unwrap);
    entries.map(|it| (it.path().to_owned(), fs::read(it.path()).ok())).collect()
}

#[test]
fn files_are_put_back_after_every_run_and_named_first() {
    let sandbox = store();
    let before = contents(&sandbox);
    let outcome = sandbox.cli("damage -- ./app").env("TMPDIR", sandbox.path("tmp")).exits(0);
    outcome.tells("changes: db/log").tells("makes: db/lock").omits("not read again");
    assert_eq!(contents(&sandbox), before);
    assert_eq!(sandbox.files("tmp"), [""; 0]);
}

#[test]
fn files_are_put_back_when_the_command_is_interrupted_or_killed() {
    for signal in [2, 15, 9] {
        let sandbox = store();
        let before = contents(&sandbox);
        let outcome = sandbox
            .cli(&format!("damage -- ./app {signal}"))
            .env("TMPDIR", sandbox.path("tmp"))
            .ends();
        assert_eq!(outcome.status.code(), (signal != 9).then_some(4), "{outcome}");
        let is_done = || sandbox.files("tmp").is_empty();
        (0..3000)
            .take_while(|_| !is_done())
            .for_each(|_| std::thread::sleep(Duration::from_millis(10)));
        assert_eq!(contents(&sandbox), before, "{signal}");
    }
}

#[test]
fn an_input_that_changes_unseen_is_put_back_and_the_change_is_saved() {
    let sandbox = parser("int main(void) { return getc(fopen(\"in\", \"r\")) != 'H'; }", RECORD);
    let command =
        sandbox.cli("damage --runs 40 -- sh -c").args(["./app || env -i sh -c 'echo edited >in'"]);
    command.env("TMPDIR", sandbox.path("")).exits(0).tells("was not seen to write it");
    assert_eq!(fs::read(sandbox.path("in")).unwrap(), RECORD);
    let folder = sandbox.files("").into_iter().find(|it| it.ends_with(".replaced")).unwrap();
    assert_eq!(sandbox.read(&format!("{folder}/{}", sandbox.files(&folder)[0])), "edited\n");
}

#[test]
fn the_changes_of_a_script_are_undone_and_never_reach_a_file_through_its_other_name() {
    let sandbox = parser(
        "int main(int count, char **words) { return count + getc(fopen(words[1], \"r\")) < 0; }",
        RECORD,
    );
    for script in [
        "mv db/a db/old; echo new >db/a; ./app db/a; mv db/old db/a",
        "mv db/a db/work; ./app db/work; mv db/work db/a",
        "./app db/a; mv db/a db/b",
        "./app in; rm db/a; ln db/b db/a",
        "echo new >db/a; ./app db/twin",
        "cp db/a db/saved; sed -i s/a/z/ db/b db/a; ./app db/a",
    ] {
        let _ = fs::remove_dir_all(sandbox.path("db"));
        ["a", "b"].into_iter().for_each(|name| sandbox.write(&format!("db/{name}"), name));
        fs::hard_link(sandbox.path("db/a"), sandbox.path("db/twin")).unwrap();
        let before = contents(&sandbox);
        sandbox.cli("damage --runs 2 -- sh -c").args([script]).exits(0);
        assert_eq!(contents(&sandbox), before, "{script}");
    }
}
