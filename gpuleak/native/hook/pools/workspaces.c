#include "pools/workspaces.h"

#include "core/system.h"
#include "stacks/cfi.h"
#include "stacks/unwind.h"

#include <errno.h>

#define SMALLEST_BYTES (1 << 20)
#define MOST_LOOKS 32
#define MOST_FOUND 2 /* cuBLAS's and cuBLASLt's */
#define DEEPEST 8    /* frames between the allocator and the function that asked */
#define MOST_THREADS 64

static uint8_t looks[1 << 16];
/* Each thread gets workspaces of its own, also in a line that has had some. */
static __thread uint8_t threads_looks;
static unsigned found_count;
static word other_callers[512]; /* addresses that are known to ask for none */

static bool asks_for_workspace(word pc) {
    static const char *const names[] = {"_ZN2at4cuda24getCurrentCUDABlasHandleEv",
                                        "_ZN2at4cuda24getCurrentCUDABlasHandleEb",
                                        "_ZN2at4cuda22getCUDABlasLtWorkspaceEv"};
    struct module module;
    if (!find_module_at(pc - 1, &module) || !module_is_named(&module, "libtorch_"))
        return false;
    word start = find_function_start(&module, pc - 1);
    for (size_t index = 0; start && index < COUNT_OF(names); index++)
        if (start == (word)symbol_in(&module, names[index]))
            return true;
    return false;
}

static bool is_workspace(struct frame caller) {
    word pcs[MOST_FRAMES];
    word sps[MOST_FRAMES];
    unsigned count = unwind(caller, pcs, sps);
    for (unsigned index = 0; index < count && index < DEEPEST; index++) {
        word *known = &other_callers[mix(pcs[index], 0) % COUNT_OF(other_callers)];
        if (LOAD(*known) != pcs[index] && asks_for_workspace(pcs[index]))
            return true;
        STORE(*known, pcs[index]);
    }
    return false;
}

static uint8_t after_look(uint8_t count, bool is_found) {
    return count < MOST_LOOKS ? count + (is_found ? MOST_LOOKS / MOST_FOUND : 1) : count;
}

RARE static bool look(struct frame caller, uint8_t *count) {
    int saved_errno = errno;
    bool may_look = LOAD(*count) < MOST_LOOKS || LOAD(found_count) < MOST_THREADS * MOST_FOUND;
    bool is_found = may_look && is_workspace(caller);
    __atomic_add_fetch(&found_count, is_found, __ATOMIC_RELAXED);
    STORE(*count, after_look(LOAD(*count), is_found));
    threads_looks = after_look(threads_looks, is_found);
    errno = saved_errno;
    return is_found;
}

bool is_first_workspace(struct frame caller, uint32_t stack, word size) {
    uint8_t *count = &looks[stack % sizeof looks];
    bool is_new = (LOAD(*count) < MOST_LOOKS) | (threads_looks < MOST_LOOKS);
    /* Without a branch on the size, which no processor could predict. */
    return SELDOM((size >= SMALLEST_BYTES) & is_new) && look(caller, count);
}
