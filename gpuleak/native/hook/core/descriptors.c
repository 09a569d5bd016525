#include "core/descriptors.h"

#include "core/lookup.h"
#include "core/resets.h"
#include "core/symbols.h"
#include "core/system.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_DESCRIPTORS (1 << 20)

const struct library library_libc = {.name = "libc", .file_prefix = "libc.so", .not_supported = -1};

static bool is_watched[MOST_DESCRIPTORS];
static int highest_watched, watching_pid;

void watch_descriptor(int descriptor, struct record *record) {
    if (descriptor < 0 || descriptor >= MOST_DESCRIPTORS)
        return;
    record->flags |= FLAG_DESCRIPTOR;
    STORE(watching_pid, getpid());
    STORE(is_watched[descriptor], true);
    if (descriptor > LOAD(highest_watched))
        STORE(highest_watched, descriptor);
}

void note_descriptor_at(word place, struct record *record) {
    record->handle = *(const int *)place;
    watch_descriptor((int)record->handle, record);
}

word dma_buf_key(int pid, int descriptor) {
    struct stat file;
    char path[64];
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
    if (pid ? syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0)
            : syscall(SYS_fstat, descriptor, &file))
        return 0;
    /* Before Linux 5.3 all of them share one inode, which has no size. */
    return file.st_size > 0 ? mix(mix(0, file.st_dev), file.st_ino) : 0;
}

void note_closed_descriptor(const struct invocation *invocation, struct record *record) {
    record->handle = (unsigned)argument(invocation, 0);
    /* Linux gives up the descriptor even when close reports an error. */
    record->result = 0;
}

static void forget_descriptors(void) {
    memset(is_watched, 0, highest_watched + 1);
    highest_watched = 0;
}
RESET_FOR_NEW_JOURNAL(forget_descriptors);

static int close_through(int (*next)(int), int descriptor) {
    /* A vfork child shares this memory, and closes only its own copies. */
    if (descriptor >= 0 && descriptor < MOST_DESCRIPTORS && LOAD(is_watched[descriptor]) &&
        getpid() == LOAD(watching_pid)) {
        STORE(is_watched[descriptor], false);
        next = wrap_function(ROW_close, next);
    }
    return next(descriptor);
}

__attribute__((visibility("default"))) int close(int descriptor) {
    static void *cache;
    return close_through(following(&cache, "close"), descriptor);
}

int close_while_attached(int descriptor) {
    static void *cache;
    if (!LOAD(cache))
        STORE(cache, libc_symbol("close"));
    return close_through(LOAD(cache), descriptor);
}
