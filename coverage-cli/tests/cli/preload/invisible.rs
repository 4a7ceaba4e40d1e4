//! A program cannot tell that it runs under `run`.

use std::os::unix::process::ExitStatusExt;

use super::{c_project, compile, record};
use crate::support::Sandbox;

const CLI: &str = env!("CARGO_BIN_EXE_retry-coverage");

/// Sends a signal to its group or to its parent, and prints how often it then gets it.
const COUNTER: &str = r#"
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    static volatile sig_atomic_t times;
    static void count(int number) { times += !!number; }
    int main(int length, char **words) {
        int number = atoi(words[1]);
        if (length < 4) signal(number, count);
        free(malloc(1));
        kill(*words[2] == 'g' ? 0 : getppid(), number);
        while (!times) usleep(1000);
        for (int i = 0; i < 15; i++) usleep(10000);
        return printf("%d times\n", (int)times) < 0;
    }"#;

#[test]
fn a_signal_reaches_the_program_once_and_one_that_asks_it_to_end_makes_the_run_incomplete() {
    let sandbox = c_project(COUNTER);
    for target in ["group", "parent"] {
        for (number, name) in [(1, "SIGHUP"), (2, "SIGINT"), (3, "SIGQUIT"), (15, "SIGTERM")] {
            let run = sandbox.cli(&format!("run -- ./app {number} {target}")).exits(4);
            run.prints("1 times").tells(&format!("interrupted by {name}"));
        }
        sandbox.cli("check out.csv --fail-under 0").exits(4);
        sandbox.cli(&format!("run -- ./app 10 {target}")).exits(0).prints("1 times");
    }
}

#[test]
fn ctrl_c_that_ends_the_program_ends_run_once_the_data_is_saved() {
    let sandbox = c_project(COUNTER);
    assert_eq!(sandbox.cli("run -- ./app 2 group unhandled").ends().status.signal(), Some(2));
    assert_eq!(sandbox.report("out.csv").figures("main"), [1, 1]);
}

#[test]
fn ignored_signals_stay_ignored_and_closed_streams_closed() {
    let source = r#"
        #include <errno.h>
        #include <fcntl.h>
        #include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            struct sigaction action;
            printf("errno %d,", errno);
            kill(0, SIGHUP), usleep(100000);
            for (int number = 1; number < 32; number++)
                if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN) printf(" %d", number);
            return printf(", stdin %d\n", fcntl(0, F_GETFD)) < 0;
        }"#;
    let sandbox = c_project(source);
    let start = |words: &[&str]| {
        let script = r#"trap '' HUP PIPE CHLD USR2; exec "$@" ./app <&-"#;
        sandbox.command("bash").args(["-c", script, "bash"]).args(words).exits(0).stdout
    };
    let plain = start(&[]);
    assert!(plain.contains(" 12 13") && plain.contains("stdin -1"), "{plain}");
    assert_eq!(start(&[CLI, "run", "--"]), plain);
}

#[test]
fn the_header_leaves_dlerror_alone() {
    let source = r#"
        #include "retry_coverage.h"
        int main(void) {
            if (dlerror() || dlopen("/absent.so", RTLD_NOW)) return 1;
            RETRY_COVERAGE_SCOPE();
            free(malloc(1));
            return !retry_coverage_in_scope() || !dlerror();
        }"#;
    record(&c_project(source), "./app");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn posix_spawn_is_the_version_that_the_program_was_linked_with() {
    let source = r#"
        #include <spawn.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include <sys/wait.h>
        #ifdef OLD
        __asm__(".symver posix_spawn,posix_spawn@GLIBC_2.2.5");
        #endif
        extern char **environ;
        int main(int count, char **words) {
            int code = chmod("script", 0755) + posix_spawn(&count, "script", NULL, NULL, words, environ);
            return wait(NULL), printf("code %d\n", code) < 0;
        }"#;
    let sandbox = Sandbox::new();
    sandbox.write("script", "echo ran\n");
    for (flag, output) in [("-DOLD", "ran\ncode 0\n"), ("", "code 8\n")] {
        compile(&sandbox, "app.c", source, &format!("-o app {flag}"));
        assert_eq!(sandbox.cli("run -- ./app").exits(0).stdout, output);
    }
}

#[test]
fn inject_gives_each_run_the_same_piped_or_redirected_input() {
    let source = r#"
        #include <stdio.h>
        #include "retry_coverage.h"
        static void load(void) { RETRY_COVERAGE_SCOPE(); free(malloc(9)); }
        int main(void) { return getchar() != 'y' || (load(), 0); }"#;
    let sandbox = c_project(source);
    sandbox.cli("inject -- ./app").stdin("y").exits(0).prints("recovered");
    let endless = ["-c", r#"yes | "$0" inject -- ./app"#, CLI];
    sandbox.command("sh").args(endless).exits(0).prints("recovered");
}

#[test]
fn a_callback_of_the_loader_may_wait_for_a_thread_that_allocates() {
    let source = r#"
        #define _GNU_SOURCE
        #include <link.h>
        #include <pthread.h>
        #include <semaphore.h>
        #include "retry_coverage.h"
        static sem_t go, done;
        static void *work(void *hole) {
            sem_wait(&go);
            for (int i = 0; i < 1000; i++) free(calloc(1, 1)), ((void (*)(void))hole)();
            { RETRY_COVERAGE_SCOPE(); free(malloc(7)); }
            return sem_post(&done), NULL;
        }
        static int wait_for_it(struct dl_phdr_info *module, size_t size, void *unused) {
            return sem_post(&go), sem_wait(&done), module || size || unused;
        }
        int main(void) {
            pthread_t thread;
            sem_init(&go, 0, 0), sem_init(&done, 0, 0);
            pthread_create(&thread, NULL, work, dlsym(dlopen("./libhole.so", RTLD_NOW), "hole"));
            return dl_iterate_phdr(wait_for_it, NULL), pthread_join(thread, NULL);
        }"#;
    let sandbox = c_project(source);
    let library = "#include <stdlib.h>\nvoid hole(void) { free(malloc(3)); }\n";
    compile(&sandbox, "hole.c", library, "-shared -fPIC -o libhole.so");
    let run = sandbox.cli("run --report -- ./app").ends();
    // Before glibc 2.35, there is no other way to find a module.
    if !run.stdout.contains("kept the loader's lock") {
        assert!(run.status.success(), "{run}");
        assert_eq!(sandbox.last_report().figures("hole"), [1000, 3000]);
        assert_eq!(sandbox.last_report().0["kinds"]["HOST"]["covered"]["bytes"], 7);
    }
}
