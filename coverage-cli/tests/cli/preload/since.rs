//! `check --since` on C, as people write and keep it.

use crate::support::Sandbox;

const STORE: &str = "#include <stdlib.h>
/* Reads data/*.csv. */
struct small { char it[2000]; };
struct huge { char it[1 << 20]; };
void load(int n) {
    free(malloc(n * sizeof(struct small)));
}
";

fn shell(sandbox: &Sandbox, script: &str) {
    let git = "git() { command git -c user.name=Test -c user.email=test@example.com \"$@\"; }";
    let shell = sandbox.command("sh").args(["-ec", &format!("{git}; {script}")]);
    shell.env("GIT_CONFIG_GLOBAL", "/dev/null").exits(0);
}

#[test]
fn any_file_of_a_stack_is_compared_in_any_encoding_and_in_a_submodule() {
    for (file, is_submodule) in
        [("core/store.c", false), ("core/store.inc", false), ("core/store.c", true)]
    {
        let sandbox = Sandbox::new();
        let write =
            |text: &str| sandbox.write(file, [text.as_bytes(), b"/* caf\xe9 */\n"].concat());
        sandbox.write("main.c", format!("#include \"{file}\"\nint main(void) {{ load(2); }}\n"));
        write(STORE);
        if is_submodule {
            shell(&sandbox, "cd core; git init -q; git add .; git commit -qm first");
        }
        shell(&sandbox, "git init -q; git add .; git commit -qm first");
        for (old, new, code) in [
            ("sizeof(struct small)", "sizeof(struct huge)", 1),
            ("n) {\n    free(malloc(n", "rows) {\n\tfree(malloc(rows", 0),
        ] {
            write(&STORE.replace(old, new));
            shell(&sandbox, "cc -g -fno-builtin main.c -o app");
            sandbox.cli("run -- ./app").exits(0);
            sandbox.cli("check out.csv --since HEAD").exits(code);
        }
    }
}
