#include "cuda/shared_handles.h"

#include "core/lookup.h"
#include "core/resets.h"
#include "core/symbols.h"
#include "core/system.h"
#include "cuda/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_DESCRIPTORS (1 << 20)
#define KEY_MARK ((word)1 << 61) /* far beyond any offset that a program would lock */

static bool is_watched[MOST_DESCRIPTORS];
static int highest_watched, watching_pid;

static void watch(int descriptor, struct record *record) {
    if (descriptor < 0 || descriptor >= MOST_DESCRIPTORS)
        return;
    record->flags |= FLAG_DESCRIPTOR;
    STORE(watching_pid, getpid());
    STORE(is_watched[descriptor], true);
    if (descriptor > LOAD(highest_watched))
        STORE(highest_watched, descriptor);
}

/* Exported descriptors all look alike. A lock on the open file travels with every copy of it,
 * and shows in the receiver's fdinfo; a read lock on one far byte stands in nobody's way. */
static word label(int descriptor, const struct record *record) {
    word key = KEY_MARK | mix(mix(record->exit_ns, syscall(SYS_gettid)), descriptor) % KEY_MARK;
    struct flock lock = {.l_type = F_RDLCK, .l_start = (off_t)key, .l_len = 1};
    return syscall(SYS_fcntl, descriptor, F_OFD_SETLK, &lock) ? 0 : key;
}

static word read_label(int descriptor) {
    char text[1024] = "";
    snprintf(text, sizeof text, "/proc/self/fdinfo/%d", descriptor);
    int file = open_file(text, O_RDONLY);
    long length = file < 0 ? 0 : read_at(file, text, sizeof text - 1, 0);
    if (file >= 0)
        close_file(file);
    text[length < 0 ? 0 : length] = 0;
    /* The line ends with the first and the last byte that are locked. */
    const char *line = strstr(text, "OFDLCK");
    word key = 0;
    for (; line && *line && *line != '\n'; line++)
        key = *line == ' ' ? 0 : (key * 10) + (*line - '0');
    return key / KEY_MARK == 1 ? key : 0;
}

void note_shared_handle(const struct invocation *invocation, struct record *record) {
    const void *shared = (const void *)argument(invocation, 0);
    int type = (int)argument(invocation, 2);
    record->share_key = 0;
    if (!record->result && type == CU_MEM_HANDLE_TYPE_FABRIC) {
        record->share_key = handle_key(shared);
    } else if (!record->result && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
        int descriptor = *(const int *)shared;
        record->handle = descriptor;
        record->share_key = label(descriptor, record);
        watch(descriptor, record);
    }
}

void note_imported_handle(const struct invocation *invocation, struct record *record) {
    word shared = argument(invocation, 1);
    int type = (int)argument(invocation, 2);
    record->share_key = 0;
    if (!record->result && type == CU_MEM_HANDLE_TYPE_FABRIC) {
        record->share_key = handle_key((const void *)shared);
    } else if (!record->result && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
        record->related = (unsigned)shared;
        record->share_key = read_label((int)shared);
        watch((int)shared, record);
    }
}

void note_range_descriptor(const struct invocation *invocation, struct record *record) {
    if (!record->result) {
        record->handle = *(const int *)argument(invocation, 0);
        watch((int)record->handle, record);
    }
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
