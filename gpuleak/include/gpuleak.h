/* Marks for gpuleak: call gpuleak_mark("step") at the top of each iteration.
 * Untraced, a call is one test of a cached pointer. Before glibc 2.34, link with -ldl. */
#ifndef GPULEAK_H
#define GPULEAK_H

#include <dlfcn.h>
#include <stddef.h>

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

#endif
