/* Scopes, labels and an engine's own accounting, for C and C++.
 *
 * Copy this file into your project. There is nothing to link, but for -ldl before glibc 2.34. Every
 * call does nothing unless the program runs under `retry-coverage run`.
 *
 *     int load(struct column *column, size_t rows) {
 *         for (int attempt = 0; attempt < 8; attempt++) {
 *             RETRY_COVERAGE_SCOPE();
 *             if ((column->values = calloc(rows, 8))) return 0;
 *             spill();
 *         }
 *         return ENOMEM;
 *     }
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#ifndef RETRY_COVERAGE_H
#define RETRY_COVERAGE_H

#include <stddef.h>
#include <stdint.h>

#if defined(__linux__) && defined(__GNUC__)

#include <dlfcn.h>
#include <stdlib.h>

/* Each of these three statements lasts to the end of the enclosing block, on the calling thread.
 * A `longjmp` out of it ends it too, as does a C++ exception, for which C needs -fexceptions. */

/* Opens a retry scope. */
#define RETRY_COVERAGE_SCOPE() RETRY_COVERAGE_SCOPE_(__COUNTER__)
/* Tags what is allocated, so that the report can be split by query or phase. */
#define RETRY_COVERAGE_LABEL(name) RETRY_COVERAGE_ENTER_(__COUNTER__, label, name)
/* Records nothing. */
#define RETRY_COVERAGE_IGNORE() RETRY_COVERAGE_ENTER_(__COUNTER__, ignore, 0)

/* The rest of this branch is not for use. */

#define RETRY_COVERAGE_JOIN_(name, number) name##number
#define RETRY_COVERAGE_SCOPE_(number)                                                     \
    static const retry_coverage_place_ RETRY_COVERAGE_JOIN_(retry_coverage_at_, number) = \
        {__func__, __FILE__, __LINE__};                                                   \
    RETRY_COVERAGE_ENTER_(number, scope, &RETRY_COVERAGE_JOIN_(retry_coverage_at_, number))
#define RETRY_COVERAGE_ENTER_(number, what, argument)                       \
    retry_coverage_saved_ RETRY_COVERAGE_JOIN_(retry_coverage_was_, number) \
        __attribute__((cleanup(retry_coverage_leave_), unused));            \
    retry_coverage_enter_##what##_(&RETRY_COVERAGE_JOIN_(retry_coverage_was_, number), argument)

/* The functions of the preload library: 0 until they are looked up, and 1 if there is none. A weak
 * symbol would not do: in a program that is not position-independent, the linker makes it null. */
#define RETRY_COVERAGE_EACH_(X) \
    X(enter_scope) X(enter_label) X(enter_ignore) X(leave) X(in_scope) X(check_alloc) X(record_alloc) X(record_free) \
    X(mark_input) X(reservation)
#define RETRY_COVERAGE_DECLARE_(name) static uintptr_t retry_coverage_known_##name##_;
RETRY_COVERAGE_EACH_(RETRY_COVERAGE_DECLARE_)

/* This runs before `main`, since `dlsym` clears what the program's own `dlerror` has to say. */
__attribute__((constructor(101))) static void retry_coverage_look_up_(void) {
    int is_asked_for = !!getenv("RETRY_COVERAGE_INTERNAL_PRELOAD");
    uintptr_t found;
#define RETRY_COVERAGE_FIND_(name)                                                \
    found = is_asked_for ? (uintptr_t)dlsym(NULL, "retry_coverage_1_" #name) : 0; \
    __atomic_store_n(&retry_coverage_known_##name##_, found ? found : 1, __ATOMIC_RELAXED);
    RETRY_COVERAGE_EACH_(RETRY_COVERAGE_FIND_)
    if (is_asked_for && !found) (void)dlerror();
}

#define RETRY_COVERAGE_CALL_(name, result, parameters, arguments, otherwise) __extension__({            \
    uintptr_t found;                                                                                    \
    while (!(found = __atomic_load_n(&retry_coverage_known_##name##_, __ATOMIC_RELAXED))) retry_coverage_look_up_(); \
    found == 1 ? otherwise : ((result (*) parameters)found) arguments;                                  \
})

typedef struct { uint64_t words[24]; } retry_coverage_saved_;
typedef struct { const char *function; const char *file; int line; } retry_coverage_place_;

static inline void retry_coverage_enter_scope_(retry_coverage_saved_ *saved, const retry_coverage_place_ *place) {
    RETRY_COVERAGE_CALL_(enter_scope, void, (void *, const void *), (saved, place), (void)0);
}
static inline void retry_coverage_enter_label_(retry_coverage_saved_ *saved, const char *name) {
    RETRY_COVERAGE_CALL_(enter_label, void, (void *, const char *), (saved, name), (void)0);
}
static inline void retry_coverage_enter_ignore_(retry_coverage_saved_ *saved, int unused) {
    RETRY_COVERAGE_CALL_(enter_ignore, void, (void *), (saved), (void)unused);
}
static inline void retry_coverage_leave_(retry_coverage_saved_ *saved) {
    RETRY_COVERAGE_CALL_(leave, void, (void *), (saved), (void)0);
}

#else

#define RETRY_COVERAGE_SCOPE() ((void)0)
#define RETRY_COVERAGE_LABEL(name) ((void)sizeof(name))
#define RETRY_COVERAGE_IGNORE() ((void)0)
#define RETRY_COVERAGE_CALL_(name, result, parameters, arguments, otherwise) (otherwise)

#endif

typedef enum { RETRY_COVERAGE_HOST, RETRY_COVERAGE_DEVICE } retry_coverage_kind;

/* Whether a scope is open. It is always 0 when nothing records. */
static inline int retry_coverage_in_scope(void) {
    return RETRY_COVERAGE_CALL_(in_scope, int, (void), (), 0);
}

/* Call it in a pool of your own before it allocates, and fail the request if it returns 0. That
 * happens only under `retry-coverage inject`. */
static inline int retry_coverage_check_alloc(retry_coverage_kind kind, size_t bytes) {
    return RETRY_COVERAGE_CALL_(check_alloc, int, (int, size_t), (kind, bytes), 1);
}

/* Report a block that does not come from `malloc`, such as device memory, and its end. */
static inline void retry_coverage_record_alloc(retry_coverage_kind kind, uintptr_t address, size_t bytes) {
    RETRY_COVERAGE_CALL_(record_alloc, void, (int, uintptr_t, size_t), (kind, address, bytes), (void)0);
}
static inline void retry_coverage_record_free(retry_coverage_kind kind, uintptr_t address) {
    RETRY_COVERAGE_CALL_(record_free, void, (int, uintptr_t), (kind, address), (void)0);
}

/* Offers bytes that come from no file to `retry-coverage damage`, which may change them. Call it
 * before they are parsed. */
static inline void retry_coverage_mark_input(void *bytes, size_t length) {
    RETRY_COVERAGE_CALL_(mark_input, void, (void *, size_t), (bytes, length), (void)0);
}

/* Report what the engine's own accounting sets aside for a consumer: as changes, or as a level. */
static inline void retry_coverage_record_reserve(retry_coverage_kind kind, const char *consumer, size_t bytes) {
    RETRY_COVERAGE_CALL_(reservation, void, (int, int, const char *, size_t), (0, kind, consumer, bytes), (void)0);
}
static inline void retry_coverage_record_release(retry_coverage_kind kind, const char *consumer, size_t bytes) {
    RETRY_COVERAGE_CALL_(reservation, void, (int, int, const char *, size_t), (1, kind, consumer, bytes), (void)0);
}
static inline void retry_coverage_set_reserved(retry_coverage_kind kind, const char *consumer, size_t bytes) {
    RETRY_COVERAGE_CALL_(reservation, void, (int, int, const char *, size_t), (2, kind, consumer, bytes), (void)0);
}

#endif
