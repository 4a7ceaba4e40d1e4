//! Whatever a program does around `malloc`, it runs as before, and its counts are exact.
//!
//! `.ci/soak` repeats these.

use super::{c_project, compile, record};
use crate::support::{Report, Sandbox};

pub fn project() -> Sandbox {
    let sandbox = c_project(include_str!("hazards.c"));
    // The frames differ in size, and the thread-locals make the loader allocate.
    for (name, bytes) in [("first_plugin", 300), ("second_plugin", 3000)] {
        let source = format!(
            "__thread int calls;\n\
             void {name}(void (*f)(void)) {{ volatile char pad[{bytes}]; pad[0] = ++calls; f(); calls -= pad[0]; }}\n"
        );
        let flags = format!("-O1 -shared -fPIC -o {name}.so");
        compile(&sandbox, &format!("{name}.c"), &source, &flags);
    }
    sandbox
}

/// On both unwinders, the case must leave complete data in which `once` has this count.
#[track_caller]
fn counts_exactly(case: &str, count: u64) -> (Sandbox, Report) {
    let sandbox = project();
    for unwinder in ["portable", "verify"] {
        let run = sandbox.cli(&format!("run --report -- ./app {case}"));
        run.env("RETRY_COVERAGE_UNWINDER", unwinder).exits(0);
        assert_eq!(sandbox.last_report().figures("once"), [count, 8 * count], "{unwinder}");
    }
    let report = sandbox.last_report();
    (sandbox, report)
}

#[test]
fn every_call_of_the_family_keeps_its_contract_and_is_counted() {
    let (sandbox, report) = counts_exactly("blocks", 1);
    let bytes = 1000 + (1 << 22) + (1 << 21) + 100 + 200 + 300 + 60_000;
    assert_eq!(report.figures("family"), [9, bytes]);
    assert_eq!(report.site("family")["most_bytes"], 1 << 22);
    // Each block was filled to its usable size, and its free still found its owner.
    assert!(!sandbox.read("out.csv").contains(",leaked,"));
}

#[test]
fn a_program_that_exhausts_its_address_space_recovers() {
    let sandbox = project();
    let run = sandbox.cli("run --report -- ./app exhaustion").ends();
    let report = sandbox.last_report();
    assert_eq!(run.status.code(), Some(if report.is_complete() { 0 } else { 4 }), "{run}");
    assert_eq!(report.figures("once"), [1, 8]);
}

#[test]
fn threads_that_reach_one_new_stack_at_once_make_one_exact_row() {
    let (sandbox, _) = counts_exactly("one_new_stack", 32);
    assert_eq!(sandbox.read("out.csv").matches("-> once (").count(), 1);
}

#[test]
fn a_thousand_short_threads_and_their_destructors_are_counted_in_constant_memory() {
    counts_exactly("short_threads", 1000);
}

#[test]
fn small_switched_and_deep_stacks_are_recorded() {
    let (sandbox, _) = counts_exactly("stacks", 201);
    assert!(sandbox.read("out.csv").contains("[stack cut]"));
}

#[test]
fn a_pending_cancellation_does_not_act_inside_malloc() {
    counts_exactly("cancellation", 3000);
}

#[test]
fn backtraces_and_the_loaders_lock_beside_allocating_threads_do_not_hang() {
    counts_exactly("backtraces", 160);
}

#[test]
fn libraries_come_and_go_and_their_stacks_stay_right_on_the_tuned_unwinder() {
    let (sandbox, _) = counts_exactly("libraries", 200);
    let csv = sandbox.read("out.csv");
    let rows = Vec::from_iter(csv.lines().filter(|row| row.contains("-> once (")));
    for row in rows.iter().filter(|row| row.contains(",uncovered,")) {
        let is_of =
            |name| row.contains(&format!("-> {name} (")) && row.contains(&format!(",{name},"));
        assert!(is_of("first_plugin") || is_of("second_plugin"), "{row}");
    }
    assert!(
        cfg!(not(any(target_arch = "x86_64", target_arch = "aarch64")))
            || !csv.contains("left to the portable"),
        "{csv}"
    );
}

#[test]
fn forks_beside_recording_threads_do_not_hang_or_repeat_the_parent() {
    let report = record(&project(), "./app forks");
    assert_eq!(report.figures("once"), [1, 8]);
}

#[test]
fn an_exit_beside_busy_threads_or_from_a_small_one_is_prompt_and_whole() {
    counts_exactly("busy_exit", 1);
    counts_exactly("small_exit", 1);
}

#[test]
fn exceptions_on_many_threads_make_progress_even_through_registered_frames() {
    // Registered frames make libgcc allocate under the lock that every unwind takes.
    let source = r#"
        #include <link.h>
        #include <stdexcept>
        #include <thread>
        #include <vector>
        extern "C" void __register_frame(void *);
        static void once() { delete new long; }
        static int register_frames(dl_phdr_info *module, size_t, void *) {
            for (auto *it = module->dlpi_phdr; it < module->dlpi_phdr + module->dlpi_phnum; it++)
                if (auto *index = (char *)module->dlpi_addr + it->p_vaddr; it->p_type == PT_GNU_EH_FRAME)
                    __register_frame(index + 4 + *(int *)(index + 4));
            return 1;
        }
        int main() {
            dl_iterate_phdr(register_frames, nullptr);
            std::vector<std::thread> threads;
            for (int i = 0; i < 8; i++) threads.emplace_back([] {
                for (int j = 0; j < 50; j++) try { throw std::runtime_error("no"); } catch (...) { once(); }
            });
            for (auto &thread : threads) thread.join();
        }"#;
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.cpp", source, "-std=c++17 -o app");
    sandbox.cli("run --report -- ./app").env("RETRY_COVERAGE_UNWINDER", "portable").exits(0);
    assert_eq!(sandbox.last_report().figures("once"), [400, 3200]);
}

#[test]
fn a_librarys_constructor_and_destructor_are_counted() {
    let sandbox = Sandbox::new();
    let library = "#include <stdlib.h>\nstatic void *kept;\nint linked;\n\
        __attribute__((constructor)) static void early(void) { kept = malloc(77); }\n\
        __attribute__((destructor)) static void late(void) { free(kept); free(malloc(99)); }\n";
    compile(&sandbox, "engine.c", library, "-shared -fPIC -o libengine.so");
    let program = "extern int linked;\nint main(void) { return linked; }\n";
    compile(&sandbox, "app.c", program, "-o app -L. -lengine -Wl,-rpath,$ORIGIN");
    let report = record(&sandbox, "./app");
    assert_eq!([report.figures("early"), report.figures("late")], [[1, 77], [1, 99]]);
}

/// Allocates from 2 to the power of `depth` stacks.
const TREE: &str = "#define _GNU_SOURCE\n#include <stdlib.h>\n\
    void tree(int depth) { if (depth) { tree(depth - 1); tree(depth - 1); } else free(malloc(8)); }\n";

#[test]
fn a_collector_that_stops_threads_finds_each_on_its_own_stack_and_none_stuck() {
    let source = r#"
        #include <pthread.h>
        #include <semaphore.h>
        #include <signal.h>
        #include <unistd.h>
        static sem_t stopped, resumed;
        static __thread char *base;
        static _Atomic int strays, ready, done;
        static void stop(int number) {
            strays += (size_t)(base - (char *)&number) > 1 << 16;
            sem_post(&stopped);
            while (sem_wait(&resumed)) {}
            sem_post(&stopped);
        }
        static void *work(void *depth) {
            base = (char *)&depth, ready++;
            tree((long)depth);
            for (done++; done;) pause();
            return NULL;
        }
        int main(void) {
            pthread_t threads[3];
            sem_init(&stopped, 0, 0), sem_init(&resumed, 0, 0), signal(SIGUSR1, stop);
            for (long i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, (void *)(9 + i));
            while (ready < 3) {}
            for (; done < 3; usleep(50)) {
                for (int i = 0; i < 3; i++) pthread_kill(threads[i], SIGUSR1), sem_wait(&stopped);
                for (int i = 0; i < 3; i++) sem_post(&resumed);
                for (int i = 0; i < 3; i++) sem_wait(&stopped);
            }
            return strays != 0;
        }"#;
    let report = record(&c_project(&format!("{TREE}{source}")), "./app");
    assert_eq!(report.figures("tree"), [7 << 9, 7 << 12]);
}

#[test]
fn a_thread_with_little_stack_left_can_start_a_program() {
    let source = r#"
        #include <pthread.h>
        #include <spawn.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void *start(void *unused) {
            pthread_attr_t own;
            size_t size;
            char *low, *words[] = {"true", NULL};
            pthread_getattr_np(pthread_self(), &own), pthread_attr_getstack(&own, (void **)&low, &size);
            volatile char used[(char *)&unused - low - 4000];
            int status = used[0] = 0;
            if (posix_spawnp(&status, "true", NULL, NULL, words, environ) || wait(&status) < 0 || status) exit(1 + used[0]);
            return NULL;
        }
        int main(void) {
            pthread_t thread;
            tree(0);
            return pthread_create(&thread, NULL, start, NULL) || pthread_join(thread, NULL);
        }"#;
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.c", &format!("{TREE}{source}"), "-o app -Wl,-z,now");
    assert_eq!(record(&sandbox, "./app").figures("tree"), [1, 8]);
}

#[test]
fn a_warning_never_goes_into_a_file_that_has_taken_the_place_of_stderr() {
    let source = r#"
        #include <fcntl.h>
        #include <sys/resource.h>
        #include <unistd.h>
        int main(void) {
            tree(0), close(2);
            if (open("data", O_WRONLY | O_CREAT, 0666) != 2 || write(2, "rows", 4) != 4) return 1;
            setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}), tree(11);
            return 0;
        }"#;
    let sandbox = c_project(&format!("{TREE}{source}"));
    sandbox.cli("run -- ./app").exits(4).tells("could not be written");
    assert_eq!(sandbox.read("data"), "rows");
}
