//! What `--preload` cannot see is named, and never passes for clean.

use std::os::unix::fs::MetadataExt;

use super::{allocating_in, c_project, compile};
use crate::support::Sandbox;

const OWN_MALLOC: &str = "#include <stddef.h>\n\
    void *__libc_malloc(size_t), __libc_free(void *);\n\
    void *malloc(size_t size) { return __libc_malloc(size); }\n\
    void free(void *block) { __libc_free(block); }\n";

#[test]
fn a_static_program_is_named_however_it_is_started() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "lone.c", &allocating_in("hole"), "-static -o lone");
    let parent = r#"
        #include <spawn.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        extern char **environ;
        int main(int count, char **words) {
            char *lone[] = {"lone", NULL};
            int status = count;
            pid_t child;
            free(malloc(1));
            if (*words[1] == 's') posix_spawnp(&child, "lone", NULL, NULL, lone, environ);
            else if (!fork()) _exit(*words[1] == 'v' ? execv("./lone", lone) : execlp("lone", "a", "b", "c", "d", "e", "f", "g", NULL));
            wait(&status);
            return status != 0;
        }"#;
    compile(&sandbox, "app.c", parent, "-o app");
    let variadic = cfg!(any(target_arch = "x86_64", target_arch = "aarch64")).then_some("./app l");
    for command in
        ["./lone", "lone", "/usr/bin/env lone", "./app s", "./app v"].into_iter().chain(variadic)
    {
        let run = sandbox.cli(&format!("run --preload -- {command}")).env("PATH", sandbox.path(""));
        run.exits(4).tells("lone is statically linked").tells("link it dynamically");
        assert!(!sandbox.report("out.csv").is_complete());
    }
    sandbox.cli("doctor --preload -- ./app v").exits(4).prints("lone is statically linked");
    sandbox.cli("inject --preload -- ./app v").exits(4).tells("lone is statically linked");
    sandbox.cli("run --preload --leave-out lone -- ./app v").exits(0);
}

#[test]
fn a_child_with_a_cleared_environment_is_named() {
    let sandbox = c_project(&allocating_in("hole"));
    let run = |script| sandbox.cli("run --preload -- sh -c").args([script]);
    for script in ["./app; env -i ./app", "./app; LD_PRELOAD=libm.so.6 ./app"] {
        run(script)
            .exits(4)
            .tells("app was started with a cleared environment or another LD_PRELOAD");
    }
    run("LD_PRELOAD=libm.so.6:$LD_PRELOAD ./app").exits(0);
}

#[test]
fn a_malloc_in_the_program_or_in_a_library_is_named() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.c", &format!("{OWN_MALLOC}{}", allocating_in("hole")), "-o app");
    sandbox.cli("run --preload -- ./app").exits(4).tells("app has a malloc of its own");
    sandbox.cli("doctor --preload -- ./app").exits(4).prints("the system's malloc");

    compile(&sandbox, "fast.c", OWN_MALLOC, "-shared -fPIC -o libfast.so");
    compile(&sandbox, "app.c", &allocating_in("hole"), "-o app -L. -lfast -Wl,-rpath,$ORIGIN");
    sandbox.cli("run --preload -- ./app").exits(4).tells("app takes malloc from libfast.so");
}

#[test]
fn an_allocator_under_its_own_name_is_named() {
    let source = "char arena[64];\nvoid *mi_malloc(int size) { return arena + size; }\n\
        int main(void) { return !mi_malloc(8); }\n";
    let run = c_project(source).cli("run --preload -- ./app").exits(4);
    run.tells("app has an allocator of its own").tells("CoverageAlloc::new");
}

#[test]
fn a_program_without_debug_info_says_how_to_build_it() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.c", &allocating_in("hole"), "-g0 -o app");
    sandbox.cli("run --preload --report -- ./app").exits(0).tells("no line tables").tells("-g");
    assert_eq!(sandbox.last_report().figures("hole"), [1, 4321]);
    compile(&sandbox, "app.c", &allocating_in("hole"), "-s -o app");
    sandbox.cli("run --preload -- ./app").exits(4).tells("app is stripped");
}

#[test]
fn a_run_with_no_recorder_says_what_to_try() {
    let sandbox = c_project(&allocating_in("hole"));
    sandbox.cli("run --no-preload -- ./app").exits(4).tells("leave out `--no-preload`");
    sandbox.cli("run --preload -- sh -c true").exits(4).tells("only tools ran");
}

#[test]
fn a_product_without_debug_info_is_not_taken_for_the_test_that_calls_it() {
    let sandbox = Sandbox::new();
    let product = "#include <stdlib.h>\nvoid hole(void) { free(malloc(4321)); }\n";
    compile(&sandbox, "hole.c", product, "-g0 -c");
    let test = "void hole(void);\nint main(void) { hole(); return 0; }\n";
    compile(&sandbox, "tests/main.c", test, "hole.o -o app");
    sandbox.cli("run --preload --report -- ./app").exits(0).tells("with -g");
    assert_eq!(sandbox.last_report().site("hole")["in_test"], false);
    sandbox.cli("doctor --preload -- ./app").exits(4).prints("with -g");
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_library_that_binds_to_libc_directly_is_named() {
    let source = "#define _GNU_SOURCE\n#include <dlfcn.h>\nint main(int count, char **words) {\n\
        return !words || !dlopen(\"libplugin.so\", RTLD_NOW | (count > 1 ? RTLD_DEEPBIND : 0)); }\n";
    let sandbox = Sandbox::new();
    compile(&sandbox, "plugin.c", "int unused;\n", "-shared -fPIC -o libplugin.so");
    // The loader searches the folders of whoever calls it, which must still be the program.
    compile(&sandbox, "app.c", source, "-o app -ldl -Wl,--enable-new-dtags,-rpath,$ORIGIN");
    sandbox.cli("run --preload -- ./app").exits(0);
    sandbox
        .cli("run --preload -- ./app deep")
        .exits(4)
        .tells("libplugin.so was loaded with RTLD_DEEPBIND");
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn each_way_to_start_a_child_or_load_a_library_unseen_is_named() {
    let source = r#"
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <fcntl.h>
        #include <spawn.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int status, char **words) {
            char *kid[] = {"kid", NULL}, *none[] = {NULL};
            posix_spawn_file_actions_t actions;
            free(malloc(1));
            switch (*words[1]) {
            case 's': return clearenv() || system("bin/kid");
            case 'p': return clearenv() || pclose(popen("bin/kid", "w"));
            case 'm': return !dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW);
            case 'l': if (!fork()) _exit(execle("bin/kid", "1", "2", "3", "4", "5", "6", "7", "8", NULL, none)); break;
            case 'k': if (!fork()) _exit(execle("bin/kid", "kid", NULL, environ)); break;
            case 'f': if (!fork()) _exit(fexecve(open("bin/kid", O_RDONLY), kid, none)); break;
            case 'u': if (!fork()) _exit(setuid(65534) || execl("/bin/sh", "sh", "-c", "", NULL)); break;
            case 'a': if (!vfork()) execveat(open("bin", O_RDONLY), "kid", kid, none, 0), _exit(1); break;
            case 'r': if (!_Fork()) free(malloc(9)), _exit(0); break;
            case 'c':
                posix_spawn_file_actions_init(&actions);
                posix_spawn_file_actions_addchdir_np(&actions, "bin");
                posix_spawn(&status, "./kid", &actions, NULL, kid, none);
            }
            wait(&status);
            return status != 0;
        }"#;
    let sandbox = c_project(source);
    compile(&sandbox, "bin/kid.c", &allocating_in("hole"), "-o bin/kid");
    let (shell, kid) = ("sh was started with a cleared", "kid was started with a cleared");
    let mut cases = vec![
        ("s", shell),
        ("p", shell),
        ("l", kid),
        ("f", kid),
        ("a", kid),
        ("c", kid),
        ("m", "libm.so.6 was loaded with dlmopen"),
        ("r", "a forked child allocated"),
    ];
    let is_root = std::fs::metadata(sandbox.path("app")).unwrap().uid() == 0;
    cases.extend(is_root.then_some(("u", "started as another user")));
    for (case, cause) in cases {
        sandbox.cli(&format!("run --preload -- ./app {case}")).exits(4).tells(cause).omits("ld.so");
    }
    sandbox.cli("run --preload -- ./app k").exits(0);
}
