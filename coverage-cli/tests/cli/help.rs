//! Help, completions and usage errors.

use crate::support::Sandbox;

const COMMANDS: [&str; 4] = ["report", "run", "merge", "completions"];

#[test]
fn help_lists_the_exit_codes_and_every_command_has_an_example() {
    let sandbox = Sandbox::new();
    for command in COMMANDS {
        sandbox.cli("--help").exits(0).prints(&format!("\n  {command} ")).prints("Exit codes");
        let help = sandbox.cli(&format!("{command} --help")).exits(0).prints("Example");
        let examples = help.stdout.split_once("Example").unwrap().1;
        assert!(examples.contains(&format!("retry-coverage {command} ")), "{help}");
    }
    sandbox.cli("--version").exits(0).prints(env!("CARGO_PKG_VERSION"));
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Sandbox::new().cli(&format!("completions {shell}")).exits(0);
        COMMANDS.into_iter().fold(script, |script, command| script.prints(command)).prints("skip");
    }
}

#[test]
fn a_usage_error_exits_2_and_names_what_is_wrong() {
    let sandbox = Sandbox::with_rows(&[]);
    for (words, cause) in [
        ("", "Usage"),
        ("reprot", "report"),
        ("report", "FILE"),
        ("run", "CMD"),
        ("merge out.csv", "--output"),
        ("completions dos", "bash"),
        ("report out.csv --sort size", "largest"),
        ("report out.csv --own [db", "--own \"[db\" is not a glob"),
    ] {
        assert_eq!(sandbox.cli(words).exits(2).tells(cause).stdout, "");
    }
}
