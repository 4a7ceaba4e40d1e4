/* What a C program may do to an allocator. The first argument names one case. */

#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "retry_coverage.h"

void *__libc_malloc(size_t);

static void once(void) { free(malloc(8)); }

/* Allocates once, on a stack that differs for each path. */
static void new_stack(long path) {
    if (path == 0) once();
    else if (path % 2) new_stack(path / 2);
    else { new_stack(path / 2); __asm__ volatile(""); }
}

static void on_threads(long count, size_t stack, void *(*work)(void *)) {
    pthread_t threads[32];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack < (size_t)PTHREAD_STACK_MIN ? (size_t)PTHREAD_STACK_MIN : stack);
    for (long i = 0; i < count; i++) assert(!pthread_create(&threads[i], &attributes, work, (void *)i));
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void in_background(int count, void *(*work)(void *)) {
    pthread_t thread;
    while (count--) assert(!pthread_create(&thread, NULL, work, NULL));
}

static void *busy(void *unused) {
    for (unsigned i = 0;; i++) { free(calloc(1, i % 5000)); if (i % 64 == 0) usleep(50); }
    return unused;
}

static long status_kib(const char *field) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) kib = atol(line + strlen(field));
    fclose(status);
    return kib;
}

/* ---- Blocks */

static void fill_and_free(unsigned char *block, size_t size, size_t align) {
    assert(block && (uintptr_t)block % align == 0 && malloc_usable_size(block) >= size);
    memset(block, 0xAB, malloc_usable_size(block));
    free(block);
}

static void family(void) {
    void *block;
    fill_and_free(malloc(1000), 1000, 16);
    fill_and_free(malloc(0), 0, 16);
    fill_and_free(malloc(1 << 22), 1 << 22, 16);
    fill_and_free(aligned_alloc(1 << 21, 1 << 21), 1 << 21, 1 << 21);
    fill_and_free(memalign(256, 100), 100, 256);
    fill_and_free(valloc(200), 200, 4096);
    assert(!posix_memalign(&block, 64, 300));
    fill_and_free(block, 300, 64);
    unsigned char *zeroes = calloc(50, 100);
    for (int i = 0; i < 5000; i++) assert(!zeroes[i]);
    memset(zeroes, 7, 5000);
    zeroes = reallocarray(zeroes, 600, 100);
    for (int i = 0; i < 5000; i++) assert(zeroes[i] == 7);
    assert(!realloc(zeroes, 0));
}

static void refusals(void) {
    volatile size_t huge = SIZE_MAX;
    void *unchanged = &unchanged;
    char *block = realloc(NULL, 10);
    strcpy(block, "kept");
    for (size_t size = huge; size > huge - 40; size--) assert(!(errno = 0, malloc(size)) && errno == ENOMEM);
    assert(!calloc(huge / 2, 4) && errno == ENOMEM);
    char *moved = realloc(block, huge / 4);
    if (!moved) {
        assert(!strcmp(block, "kept"));
        errno = EDOM;
        free(block);
    }
    assert(!moved && errno == EDOM);
    assert(posix_memalign(&unchanged, 24, 8) == EINVAL && posix_memalign(&unchanged, 64, huge) == ENOMEM);
    assert(unchanged == &unchanged);
}

static void blocks(void) {
    RETRY_COVERAGE_LABEL("nothing may stay");
    family();
    refusals();
    fill_and_free(pvalloc(1), 4096, 4096);
    /* Blocks that the recorder never saw. */
    fill_and_free(__libc_malloc(100), 100, 16);
    fill_and_free(realloc(__libc_malloc(100), 200), 200, 16);
    once();
}

static void exhaustion(void) {
    static void *held[100000];
    struct rlimit earlier, tight;
    size_t count = 0;
    once();
    getrlimit(RLIMIT_AS, &earlier);
    tight = (struct rlimit){status_kib("VmSize:") << 10, earlier.rlim_max};
    setrlimit(RLIMIT_AS, &tight);
    for (size_t size = 1 << 20; size >= 8; size /= 2)
        while (count < 100000 && (held[count] = malloc(size))) count++;
    assert(count < 100000);
    while (count) free(held[--count]);
    setrlimit(RLIMIT_AS, &earlier);
}

/* ---- Threads and stacks */

static pthread_barrier_t barrier;
static void *together(void *unused) { pthread_barrier_wait(&barrier); once(); return unused; }
static void one_new_stack(void) { pthread_barrier_init(&barrier, NULL, 32); on_threads(32, 1 << 20, together); }

static pthread_key_t key;
static void at_thread_exit(void *unused) { (void)unused; once(); }
static void *short_thread(void *unused) { pthread_setspecific(key, &key); strerror(-1); return unused; }
static void short_threads(void) {
    long early = 0;
    pthread_key_create(&key, at_thread_exit);
    for (int i = 0; i < 1000; i++) {
        on_threads(1, 1 << 20, short_thread);
        if (i == 100) early = status_kib("VmData:");
    }
    assert(status_kib("VmData:") < early + 1024);
}

static void first_sights(void) { for (long path = 0; path < 100; path++) new_stack(path); }
static void *small_thread(void *unused) { first_sights(); return unused; }
static void descend(int depth) { if (depth) descend(depth - 1); else once(); __asm__ volatile(""); }
static void stacks(void) {
    static char stack[16 << 10];
    ucontext_t here, there;
    on_threads(1, 16 << 10, small_thread);
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    there.uc_link = &here;
    makecontext(&there, first_sights, 0);
    swapcontext(&here, &there);
    descend(10000);
}

static void *cancelled(void *unused) {
    pthread_cancel(pthread_self());
    { RETRY_COVERAGE_LABEL("a label that makes the journal grow"); for (long path = 0; path < 3000; path++) new_stack(path); }
    pthread_testcancel();
    abort();
    return unused;
}
static void cancellation(void) { on_threads(1, 1 << 20, cancelled); }

/* ---- Locks */

static int under_loader_lock(struct dl_phdr_info *module, size_t size, void *path) {
    (void)module, (void)size;
    new_stack((long)path);
    return 1;
}
static void *tracing(void *index) {
    for (long round = 0; round < 20; round++) {
        void *frames[32];
        free(backtrace_symbols(frames, backtrace(frames, 32)));
        dl_iterate_phdr(under_loader_lock, (void *)((long)index * 20 + round));
    }
    return NULL;
}
static void backtraces(void) { on_threads(8, 1 << 20, tracing); }

static void call_plugin(const char *name, void (*callback)(void)) {
    char path[64];
    snprintf(path, sizeof path, "./%s.so", name);
    void *library = dlopen(path, RTLD_NOW);
    assert(library);
    ((void (*)(void (*)(void)))dlsym(library, name))(callback);
    assert(!dlclose(library));
}
static void *loading(void *index) {
    const char *name = (long)index % 2 ? "first_plugin" : "second_plugin";
    RETRY_COVERAGE_LABEL(name);
    for (int round = 0; round < 25; round++) call_plugin(name, once);
    return NULL;
}
static void libraries(void) {
    for (long turn = 0; turn < 4; turn++) loading((void *)turn);
    on_threads(4, 1 << 20, loading);
}

static void keep_busy(void) { busy(NULL); }
static void *busy_in_plugin(void *unused) { call_plugin("first_plugin", keep_busy); return unused; }
static int first_module(struct dl_phdr_info *module, size_t size, void *unused) { (void)module, (void)size; return !unused; }
static void forks(void) {
    once();
    /* Loaded first, since the program itself must not fork while it loads a library. */
    assert(dlopen("./first_plugin.so", RTLD_NOW));
    in_background(4, busy_in_plugin);
    for (int round = 0; round < 200; round++) {
        int status = -1;
        if (!fork()) {
            RETRY_COVERAGE_IGNORE();
            alarm(30);
            once();
            dl_iterate_phdr(first_module, NULL);
            exit(0);
        }
        assert(wait(&status) > 0 && status == 0);
    }
}

/* ---- Beginning and ending */

static void busy_exit(void) { in_background(4, busy); usleep(5000); once(); }
static void *exiting(void *unused) { once(); exit(0); return unused; }
static void small_exit(void) { on_threads(1, 16 << 10, exiting); }
static void exit_at_once(int signal) { exit(signal - signal); }
static void handler_exit(void) {
    once();
    signal(SIGALRM, exit_at_once);
    ualarm(3000, 0);
    for (long path = 0;; path++) { new_stack(path); malloc_trim(0); }
}
static void aborts(void) { once(); abort(); }
static void exits_raw(void) { once(); _exit(0); }
static void terminated(void) { once(); raise(SIGTERM); }
static void killed(void) { once(); raise(SIGKILL); }
static void fatal_request(void) { volatile size_t huge = (size_t)1 << 50; once(); *(volatile char *)malloc(huge) = 1; }
static void full_disk(void) {
    once();
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){40 << 10, RLIM_INFINITY});
    for (long path = 0; path < 5000; path++) new_stack(path);
}

#define CASE(name) if (!strcmp(words[1], #name)) return name(), 0;
int main(int count, char **words) {
    assert(count == 2);
    CASE(once) CASE(blocks) CASE(exhaustion) CASE(one_new_stack) CASE(short_threads) CASE(stacks)
    CASE(cancellation) CASE(backtraces) CASE(libraries) CASE(forks) CASE(busy_exit) CASE(small_exit)
    CASE(handler_exit) CASE(aborts) CASE(exits_raw) CASE(terminated) CASE(killed) CASE(fatal_request)
    CASE(full_disk)
    return 2;
}
