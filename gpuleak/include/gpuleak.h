/* What a program can tell gpuleak.
 * Untraced, a call is one test of a cached pointer. Before glibc 2.34, link with -ldl. */
#ifndef GPULEAK_H
#define GPULEAK_H

#include <dlfcn.h>
#include <stddef.h>

/* Call gpuleak_mark("step") at the top of each iteration. */
static inline void gpuleak_mark(const char *name) {
    typedef void (*recorder)(const char *);
    static __thread recorder record;
    static __thread int has_looked;
    if (!has_looked) {
        /* NULL is RTLD_DEFAULT, which has a name only under _GNU_SOURCE. */
        *(void **)&record = dlsym(NULL, "gpuleak_record_mark");
        has_looked = 1;
    }
    if (record)
        record(name);
}

/* For a memory pool: call this with each block that it hands out, and with a size of 0 just before
 * it takes one back. A pool needs a name of its own for each device and kind of memory. */
static inline void gpuleak_pool_block(const char *pool, const void *address, size_t size) {
    typedef void (*recorder)(const char *, const void *, size_t);
    static __thread recorder record;
    static __thread int has_looked;
    if (!has_looked) {
        *(void **)&record = dlsym(NULL, "gpuleak_record_block");
        has_looked = 1;
    }
    if (record)
        record(pool, address, size);
}

#endif
