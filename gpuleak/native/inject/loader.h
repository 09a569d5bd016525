/* What the injector leaves on a thread's stack for the loader. */
#pragma once

#define REQUEST_BYTES 3072
#define RED_ZONE_BYTES 128

#define AT_ERRNO_LOCATION 0
#define AT_PTHREAD_CREATE 8
#define AT_PTHREAD_DETACH 16
#define AT_DLOPEN 24
#define AT_DLSYM 32
#define AT_DLERROR 40
#define AT_DPRINTF 48
#define AT_FORMAT 56
#define AT_ENTRY 64
#define AT_HOOK 96
#define AT_FOLDER 1088
#define AT_ERROR_FILE 2080

#ifndef __ASSEMBLER__
#include <stddef.h>
#include <stdint.h>

struct request {
    uint64_t functions[7];
    char format[8], entry[32];
    char hook[992], folder[992], error_file[992];
};
_Static_assert(sizeof(struct request) == REQUEST_BYTES &&
                   offsetof(struct request, format) == AT_FORMAT &&
                   offsetof(struct request, entry) == AT_ENTRY &&
                   offsetof(struct request, hook) == AT_HOOK &&
                   offsetof(struct request, folder) == AT_FOLDER &&
                   offsetof(struct request, error_file) == AT_ERROR_FILE,
               "loader_x86_64.S reads this layout");

extern const char loader_start[], loader_end[];
#endif
