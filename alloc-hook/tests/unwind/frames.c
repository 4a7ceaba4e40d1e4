/* C frames of several shapes. Each calls `next(chain)` exactly once. */

#include <alloca.h>
#include <stdlib.h>

#define SHAPE(name) void name(void (*next)(const void *), const void *chain, size_t size)
/* Keeps a value alive, and the call before it from becoming a jump. */
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

/* Its name differs from library to library. */
static __attribute__((noinline)) SHAPE(OWN_NAME) { next(chain); KEEP(size); }

SHAPE(plain) { OWN_NAME(next, chain, size); KEEP(size); }

/* Needs every saved register, so the frame pointer holds data where the build allows it. */
SHAPE(crowded) {
    volatile size_t source = size;
    size_t a = source, b = source, c = source, d = source, e = source, f = source, g = source;
    next(chain);
    KEEP(a); KEEP(b); KEEP(c); KEEP(d); KEEP(e); KEEP(f); KEEP(g);
}

/* The block is left unwritten, so it holds the return addresses of earlier calls. */
static __attribute__((noinline)) SHAPE(one_alloca) {
    char *block = alloca(size);
    KEEP(block); next(chain); KEEP(block);
}

/* The two sizes have a fixed sum, so the leaf stays put while the frame between them moves. */
static __attribute__((noinline)) SHAPE(two_allocas) {
    char *block = alloca(size | 1);
    KEEP(block);
    if (size & 1) {
        one_alloca(next, chain, 512 - size); KEEP(1);
    } else {
        one_alloca(next, chain, 511 - size); KEEP(2);
    }
    KEEP(block);
}

static void nothing(const void *chain) { KEEP(chain); }

/* First leaves the other call's return address wherever that frame could lie, as a decoy for an
   unwinder that trusts a distance it saw before. */
SHAPE(nested_alloca) {
    for (size_t decoy = ~size & 1; decoy < 512; decoy += 16) two_allocas(nothing, chain, decoy);
    two_allocas(next, chain, size); KEEP(size);
}

SHAPE(realigned_alloca) {
    _Alignas(128) char aligned[128];
    char *block = alloca(size);
    KEEP(aligned); KEEP(block); next(chain); KEEP(aligned); KEEP(block);
}

struct call { void (*next)(const void *); const void *chain; };

static int compare(const void *left, const void *right) {
    struct call *call = *(struct call *const *)left;
    void (*next)(const void *) = call->next;
    call->next = NULL;
    if (next) next(call->chain);
    KEEP(right);
    return 0;
}

SHAPE(sorting) {
    struct call call = {next, chain}, *items[8];
    for (int index = 0; index < 8; index++) items[index] = &call;
    qsort(items, 2 + size % 7, sizeof *items, compare);
}
