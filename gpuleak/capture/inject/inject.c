/* Loads the hook into a running process. capture/injection.py calls this. */
#include "../hook/stub.h"
#include "../hook/system.h"
#include "threads.h"

#include <errno.h>
#include <stdio.h>

#define PAGE_BYTES 4096

/* Beside NO_SAFE_THREAD and errno values. */
enum { UNKNOWN_DRIVER = -2, UNKNOWN_C_LIBRARY = -3 };

static const struct {
    const char *name, *library, *action;
} rows[] = {
#define CALL(name, library, kind, action, ...) {#name, #library, #action},
#define UNEXPORTED(...)
#include "../hook/calls.def"
};

/* The hook checks again from inside. This check is made while the process is still untouched. */
static bool is_driver_understood(struct target *target) {
    const struct image *driver = image_named(target, "libcuda.so");
    for (size_t row = 0; driver && row < COUNT_OF(rows); row++) {
        word address = remote_symbol(driver, rows[row].name);
        if (!address || strcmp(rows[row].library, "cuda") != 0 ||
            !strcmp(rows[row].action, "look_up") || !strcmp(rows[row].action, "count"))
            continue;
        uint8_t code[STUB_BYTES];
        if (!read_target(target, address, code, sizeof code))
            return false;
        word slot = address + read_stub(code).slot_offset;
        word function = 0;
        if (!(segment_flags(&driver->local, local_address(driver, slot)) & PF_W) ||
            !read_target(target, slot, &function, sizeof function))
            return false;
        /* If the slot leads to the hook, that will say that it is busy. */
        const struct image *leads_to = image_at(target, function);
        if (leads_to != driver && !(leads_to && module_is_named(&leads_to->local, "libgpuleak")))
            return false;
    }
    return driver;
}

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
    if (!is_driver_understood(target))
        return UNKNOWN_DRIVER;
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
