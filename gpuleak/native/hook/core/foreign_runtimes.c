#include "core/foreign_runtimes.h"

#include "core/lookup.h"
#include "core/modules.h"
#include "core/process.h"
#include "core/resets.h"
#include "core/session.h"

#include <string.h>

static const struct {
    const char *file_prefix, *name;
    unsigned row; /* a call that it cannot allocate without */
} runtimes[] = {
    {"libamdhip64.so", "HIP", ROW_hsa_amd_memory_pool_allocate},
    {"libze_loader.so", "Level Zero", ROW_zeMemAllocDevice},
};

static bool is_noted[COUNT_OF(runtimes)];

void note_foreign_runtimes(void) {
    for (size_t index = 0; index < COUNT_OF(runtimes); index++) {
        struct module module;
        if (is_noted[index] || !find_module_named(runtimes[index].file_prefix, &module))
            continue;
        if (!LOAD(was_attached) && real_target(runtimes[index].row))
            continue;
        is_noted[index] = true;
        report_gap("foreign-runtime", runtimes[index].name);
    }
}

/* A forked child would only repeat its parent. */
static void forget_foreign_runtimes(void) {
    if (LOAD(was_attached))
        memset(is_noted, 0, sizeof is_noted);
}
RESET_FOR_NEW_JOURNAL(forget_foreign_runtimes);
