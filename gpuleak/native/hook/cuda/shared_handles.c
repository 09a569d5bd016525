#include "cuda/shared_handles.h"

#include "core/descriptors.h"
#include "core/system.h"
#include "cuda/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY_MARK ((word)1 << 61) /* far beyond any offset that a program would lock */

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
        note_descriptor_at((word)shared, record);
        record->share_key = label((int)record->handle, record);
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
        watch_descriptor((int)shared, record);
    }
}

void note_range_descriptor(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        note_descriptor_at(argument(invocation, 0), record);
}
