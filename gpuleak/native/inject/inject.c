/* Loads the hook into a running process. attach/injection.py calls this. */
#include "core/system.h"
#include "threads.h"

#include <errno.h>
#include <stdio.h>

#define PAGE_BYTES 4096

/* Beside NO_SAFE_THREAD and errno values. */
enum { UNKNOWN_C_LIBRARY = -3 };

static bool find_functions(struct target *target, struct request *request) {
    static const char *const names[] = {"__errno_location", "pthread_create", "pthread_detach",
                                        "dlopen",           "dlsym",          "dlerror",
                                        "dprintf"};
    static const char *const files[] = {"libc.so", "libc-2.", "libpthread", "libdl"};
    for (size_t name = 0; name < COUNT_OF(names); name++) {
        for (size_t file = 0; !request->functions[name] && file < COUNT_OF(files); file++)
            request->functions[name] = remote_symbol(image_named(target, files[file]), names[name]);
        if (!request->functions[name])
            return false;
    }
    return true;
}

/* The loader goes where a module's code ends short of its last page, which nothing else uses. */
static word place_loader(struct target *target) {
    static const char *const files[] = {"libc.so",    "libc-2.", "ld-",       "libm.so",
                                        "libpthread", "libdl",   "libcuda.so"};
    size_t size = (word)loader_end - (word)loader_start;
    for (size_t file = 0; file < COUNT_OF(files); file++) {
        const struct image *image = image_named(target, files[file]);
        for (unsigned index = 0; image && index < image->local.header_count; index++) {
            const Elf64_Phdr *header = &image->local.headers[index];
            word code_end = image->remote_bias + header->p_vaddr + header->p_memsz;
            word spare_bytes = -code_end % PAGE_BYTES;
            word place = code_end + spare_bytes - size;
            if (header->p_type == PT_LOAD && header->p_flags & PF_X && spare_bytes >= size &&
                write_target(target, place, loader_start, size))
                return place;
        }
    }
    return 0;
}

static int inject(struct target *target, struct request *request) {
    word loader = find_functions(target, request) ? place_loader(target) : 0;
    return loader ? run_loader(target, loader, request) : UNKNOWN_C_LIBRARY;
}

static bool copy_path(char *into, const char *path) {
    size_t size = sizeof((struct request){0}).hook;
    return (size_t)snprintf(into, size, "%s", path) < size;
}

/* The paths are as the target sees them. Returns 0 once a thread is on its way to load the hook. */
/* NOLINTBEGIN(misc-use-internal-linkage) */
__attribute__((visibility("default"))) int
gpuleak_inject(int pid, const char *hook, const char *folder, const char *error_file) {
    struct request request = {.format = "%s\n", .entry = "gpuleak_attach_1"};
    if (!copy_path(request.hook, hook) || !copy_path(request.folder, folder) ||
        !copy_path(request.error_file, error_file))
        return ENAMETOOLONG;
    struct target target;
    int outcome = open_target(&target, pid);
    if (!outcome)
        outcome = inject(&target, &request);
    close_target(&target);
    return outcome;
}
/* NOLINTEND(misc-use-internal-linkage) */
