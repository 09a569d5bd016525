#include "core/unknown_versions.h"

#include "core/calls.h"
#include "core/log.h"
#include "core/process.h"
#include "core/system.h"

#include <stdio.h>

static struct watched {
    void *function;
    char name[64];
    int reported_by; /* a pid, since a forked child has a journal of its own */
} watched[WATCHED_ENTRIES];

static bool was_called;

bool has_called_unknown_version(void) { return LOAD(was_called); }

void *watch_unknown_version(const char *name, void *function) {
    for (unsigned index = 0; index < WATCHED_ENTRIES; index++) {
        void *found = NULL;
        if (__atomic_compare_exchange_n(&watched[index].function, &found, function, false,
                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
            snprintf(watched[index].name, sizeof watched[index].name, "%s", name);
            log_line("a version of %s that is not known was looked up", name);
        } else if (found != function) {
            continue;
        }
        return DIRECT_ENTRY(ROW_COUNT + SPARE_ENTRIES + index);
    }
    STORE(was_called, true); /* as far as anyone can tell */
    report_gap("call-not-wrapped", name);
    return function;
}

void *enter_unknown_version(unsigned index) {
    struct watched *entry = &watched[index];
    int pid = getpid();
    STORE(was_called, true);
    if (__atomic_exchange_n(&entry->reported_by, pid, __ATOMIC_RELAXED) != pid)
        report_gap("unknown-call-version", entry->name);
    return LOAD(entry->function);
}
