#include "cuda/entry_points.h"

#include "core/lookup.h"
#include "core/modules.h"
#include "core/unknown_versions.h"
#include "cuda/library.h"

#include <string.h>

/* Whether a row is the asked name itself or a version of it, such as name_v2 or name_ptsz. */
static bool is_version_of(const char *row_name, const char *asked) {
    size_t length = strlen(asked);
    return !strncmp(row_name, asked, length) && (!row_name[length] || row_name[length] == '_');
}

/* A driver may be a small library in front of a second one, as under WSL. */
static bool is_drivers_function(unsigned row, const void *address) {
    struct module definer;
    return address == real_target(row) || (find_module_at((word)address, &definer) &&
                                           module_is_named(&definer, library_cuda.file_prefix) &&
                                           address == symbol_in(&definer, calls[row].name));
}

void substitute_driver_entry(const struct invocation *invocation, struct record *record) {
    const char *asked = (const char *)argument(invocation, 0);
    void **answer = (void **)argument(invocation, 1);
    if (record->result || !asked || !answer || !*answer || is_direct_entry(*answer))
        return;
    bool traced_name = false;
    for (unsigned row = 0; row < ROW_COUNT; row++) {
        if (calls[row].library != &library_cuda || !is_version_of(calls[row].name, asked))
            continue;
        traced_name = must_be_seen(row);
        if (is_drivers_function(row, *answer)) {
            *answer = substitute(row, *answer);
            return;
        }
    }
    /* Versions before CUDA 3.2 have 32-bit pointers, and no 64-bit program can use them. */
    if (traced_name && (int)argument(invocation, 2) >= 3020)
        *answer = watch_unknown_version(asked, *answer);
}
