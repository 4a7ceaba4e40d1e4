//! However a preloaded program ends, what it did is reported, and never as whole if it is not.

use super::hazards::project;
use super::{c_project, record};

#[test]
fn a_process_that_does_not_exit_normally_leaves_its_stacks_as_lower_bounds() {
    let sandbox = project();
    for case in ["aborts", "terminated", "killed"] {
        let run = sandbox.cli(&format!("run --report -- ./app {case}"));
        run.exits(3).tells("app was killed or aborted");
        assert!(sandbox.last_report().figures("once")[0] >= 1, "{case}");
    }
}

#[test]
fn a_process_that_ends_itself_without_its_exit_handlers_has_exact_counts() {
    let source = r#"
        #include <errno.h>
        #include <signal.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void thrice(void) { for (int i = 0; i < 3; i++) free(malloc(10)); }
        static void quit(int number) { exit(!number); }
        int main(int count, char **words) {
            thrice();
            if (!vfork()) _exit(0);
            wait(NULL);
            // The kernel refuses this one, as its argument is too long.
            static char word[1 << 20];
            for (unsigned i = 1; i < sizeof word; i++) word[i - 1] = 'x';
            if (execl("/bin/sh", "sh", word, NULL) != -1 || errno != E2BIG) return 1;
            thrice();
            switch (*words[count - 1]) {
            case '_': _exit(0);
            case 'q': quick_exit(0);
            case 'e': execl("/bin/sh", "sh", "-c", "", NULL); break;
            case 's': signal(SIGUSR1, quit), raise(SIGUSR1); break;
            case 'k': raise(SIGKILL);
            }
            return 1;
        }"#;
    let sandbox = c_project(source);
    for case in ["_exit", "quick_exit", "exec", "signal"] {
        assert_eq!(record(&sandbox, &format!("./app {case}")).figures("thrice"), [6, 60], "{case}");
    }
    sandbox.cli("run -- ./app killed").exits(3).tells("app was killed");
    // A handler that has interrupted the recorder cannot finish the journal, and the run says so.
    let run = project().cli("run -- ./app handler_exit").ends();
    assert!(run.status.success() || run.stderr.contains("ended without our seeing it"), "{run}");
}

#[test]
fn the_request_that_kills_the_process_is_in_the_report() {
    let sandbox = project();
    sandbox.cli("run --report -- ./app fatal_request").exits(3);
    assert_eq!(sandbox.last_report().figures("fatal_request"), [1, 1 << 50]);
}

#[test]
fn a_full_disk_stops_the_recorder_and_not_the_program() {
    let run = project().cli("run -- ./app full_disk").exits(4);
    assert_eq!(run.stderr.matches("retry-coverage: warning").count(), 1, "{run}");
    run.tells("a journal could not be written");
}

#[test]
fn a_journal_that_is_deleted_while_its_process_runs_does_not_look_clean() {
    let source =
        r#"int main(void) { return !malloc(8) || system("rm $RETRY_COVERAGE_OUT.*.journal"); }"#;
    let sandbox = c_project(&format!("#include <stdlib.h>\n{source}"));
    sandbox.cli("run -- ./app").exits(4).tells("a journal was deleted");
}

#[test]
fn sixty_four_processes_at_once_are_all_counted() {
    let sandbox = project();
    let script = "for i in $(seq 64); do ./app once & done; wait";
    sandbox.cli("run --report -- sh -c").args([script]).exits(0).prints("64 program runs");
    assert_eq!(sandbox.last_report().figures("once"), [64, 512]);
}

#[test]
fn a_helper_that_ends_just_after_the_command_and_a_killed_utility_leave_the_data_complete() {
    let source = r#"
        #include <signal.h>
        #include <spawn.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        extern char **environ;
        void late(void) { free(malloc(55)); }
        int main(int count, char **words) {
            char *helper[] = {words[0], "helper", NULL}, *utility[] = {"cat", NULL}, byte;
            int to[2], from[2];
            pid_t child;
            if (count > 1) return write(9, "", 1), usleep(100000), late(), 0;
            if (pipe(to) || pipe(from) || dup2(to[0], 0) + dup2(from[1], 1) + dup2(from[1], 9) != 10) return 1;
            posix_spawnp(&child, "cat", NULL, NULL, utility, environ);
            if (write(to[1], "", 1) + read(from[0], &byte, 1) != 2) return 1;
            kill(child, SIGKILL), wait(NULL);
            posix_spawn(&child, words[0], NULL, NULL, helper, environ);
            return read(from[0], &byte, 1) != 1;
        }"#;
    assert_eq!(record(&c_project(source), "./app").figures("late"), [1, 55]);
}

#[test]
fn what_glibc_keeps_of_an_ended_thread_is_no_leak() {
    let source = r#"
        #include <pthread.h>
        #include <stdlib.h>
        #include "retry_coverage.h"
        static void *idle(void *nothing) { return nothing; }
        static void spawn(void) { pthread_t it; pthread_create(&it, 0, idle, 0); pthread_join(it, 0); }
        static void *lose(void) { return malloc(77); }
        int main(void) { RETRY_COVERAGE_LABEL("query"); spawn(); return !lose(); }"#;
    let sandbox = super::c_project(source);
    let run = sandbox.cli("run --report -- ./app");
    run.exits(0).prints("Leaked: 77 B").prints("spawn");
}
