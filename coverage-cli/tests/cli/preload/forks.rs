//! Forked workers are recorded as processes of their own.

use super::{c_project, record};

const SERVER: &str = r#"
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    #include "retry_coverage.h"
    static void *kept;
    static void start(void) { kept = malloc(5000); }
    static void serve(void) { *(char *)(kept = malloc(3 << 20)) = 1; }
    static void covered(void) { free(malloc(77)); }
    static void work(void) {
        free(kept), serve();
        if (!fork()) free(kept), serve();
        int status = 0;
        wait(&status);
        _exit(status != 0);
    }
    int main(void) {
        int status = 0, failures = 0;
        start();
        for (int worker = 0; worker < 2; worker++)
            if (!fork()) work();
        {
            RETRY_COVERAGE_SCOPE();
            if (!fork()) covered(), exit(0);
        }
        while (wait(&status) > 0) failures += status != 0;
        return failures;
    }"#;

#[test]
fn each_worker_counts_once_and_what_it_inherits_stays_its_parents() {
    let report = record(&c_project(SERVER), "./app");
    assert_eq!(report.figures("start"), [1, 5000]);
    assert_eq!(report.figures("serve"), [4, 12 << 20]);
    assert_eq!(report.site("serve")["most_bytes"], 3 << 20);
    assert_eq!(report.0["sites"].as_array().unwrap().len(), 2);
}

#[test]
fn a_limit_and_injection_follow_a_worker() {
    let sandbox = c_project(SERVER);
    sandbox.cli("run --limit 4MiB -- ./app").exits(0);
    sandbox.cli("run --limit 2MiB -- ./app").exits(3);
    sandbox.cli("inject --uncovered -- ./app").exits(1).prints("serve");
}

#[test]
fn workers_forked_beside_threads_that_meet_new_stacks_are_whole() {
    let source = r#"
        #include <pthread.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void branch(unsigned path) {
            if (path < 2) free(malloc(1));
            else if (path & 1) branch(path / 2);
            else branch(path / 2), getpid();
        }
        static void *busy(void *first) {
            for (unsigned path = (size_t)first; path < 4000; path += 2) branch(path);
            return NULL;
        }
        static void serve(void) { free(malloc(10)); }
        int main(void) {
            pthread_t threads[2];
            for (size_t i = 0; i < 2; i++) pthread_create(threads + i, NULL, busy, (void *)i);
            for (int worker = 0; worker < 40; worker++)
                if (!fork()) serve(), _exit(0);
            while (wait(NULL) > 0) {}
            return pthread_join(threads[0], NULL) + pthread_join(threads[1], NULL);
        }"#;
    assert_eq!(record(&c_project(source), "./app").figures("serve"), [40, 400]);
}
