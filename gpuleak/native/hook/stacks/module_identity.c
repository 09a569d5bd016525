#include "stacks/module_identity.h"

#include "core/definitions.h"
#include "core/process.h"
#include "core/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HASHED_BYTES 4096

static bool add_build_id(const struct module *module, const Elf64_Phdr *header) {
    size_t padding = header->p_align == 8 ? 7 : 3;
    const char *notes = (const char *)(module->bias + header->p_vaddr);
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= header->p_memsz;) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + at);
        size_t content = (at + sizeof *note + note->n_namesz + padding) & ~padding;
        if (content + note->n_descsz > header->p_memsz)
            break;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4)) {
            add_hex(notes + content, note->n_descsz);
            return true;
        }
        at = (content + note->n_descsz + padding) & ~padding;
    }
    return false;
}

/* The size and an FNV-1a hash of both ends, where the headers list every section's extent. */
static void add_fingerprint(const char *path) {
    static unsigned char bytes[HASHED_BYTES];
    char text[48] = "";
    int file = open_file(path, O_RDONLY);
    if (file >= 0) {
        long size = syscall(SYS_lseek, file, 0L, SEEK_END);
        uint32_t hash = 0x811c9dc5;
        long offsets[] = {0, size > HASHED_BYTES ? size - HASHED_BYTES : 0};
        for (size_t part = 0; part < COUNT_OF(offsets); part++) {
            long count = read_at(file, bytes, sizeof bytes, offsets[part]);
            for (long index = 0; index < count; index++)
                hash = (hash ^ bytes[index]) * 0x01000193;
        }
        snprintf(text, sizeof text, "%ld:%08x", size, hash);
        close_file(file);
    }
    add_text(text);
}

static void add_identity(const struct module *module, const char *path) {
    for (unsigned index = 0; index < module->header_count; index++)
        if (module->headers[index].p_type == PT_NOTE &&
            add_build_id(module, &module->headers[index]))
            return;
    add_fingerprint(path);
}

/* From 4.1 MPICH hides its constant, and MVAPICH and Intel MPI have MPICH's file names, so their
 * releases are given with their names. The standard allows this call at any time, in any thread. */
static bool read_mpich_version(const struct module *module, char *into, size_t size) {
    static char text[8192];
    int (*describe)(char *, int *) = symbol_in(module, "PMPI_Get_library_version");
    int length = 0;
    if (!(module_is_named(module, "libmpi.so.12") || module_is_named(module, "libmpi.so.0") ||
          module_is_named(module, "libmpich")) ||
        !describe || describe(text, &length))
        return false;
    text[strcspn(text, "\n")] = 0;
    static const char intel[] = "Intel(R) MPI Library ";
    if (!strncmp(text, intel, strlen(intel))) {
        const char *release = text + strlen(intel);
        snprintf(into, size, "Intel MPI %.*s", (int)strcspn(release, " "), release);
        return true;
    }
    const char *colon = strchr(text, ':');
    bool is_mvapich = !strncmp(text, "MVAPICH", strlen("MVAPICH"));
    if (!colon || !(is_mvapich || !strncmp(text, "MPICH Version", strlen("MPICH Version"))))
        return false;
    snprintf(into, size, "%s%s", is_mvapich ? "MVAPICH " : "", colon + strspn(colon, ": \t"));
    return true;
}

/* File names give only ABI numbers. These constants and functions give the release, and need no
 * initialised library. */
static void read_version(const struct module *module, char *into, size_t size) {
    static const char *const constants[] = {"ompi_version_string", "opal_version_string",
                                            "MPII_Version_string"};
    if (read_mpich_version(module, into, size))
        return;
    const char *text = NULL;
    for (size_t index = 0; !text && index < COUNT_OF(constants); index++)
        text = symbol_in(module, constants[index]);
    const char *(*ucx)(void) = symbol_in(module, "ucp_get_version_string");
    uint32_t (*fabric)(void) = symbol_in(module, "fi_version");
    int (*nccl)(int *) = symbol_in(module, "ncclGetVersion");
    int code = 0;
    *into = 0;
    if (text || ucx)
        snprintf(into, size, "%s", text ? text : ucx());
    else if (fabric)
        snprintf(into, size, "%u.%u", fabric() >> 16, fabric() & 0xffff);
    else if (nccl && !nccl(&code))
        snprintf(into, size, "%d.%d.%d", code / 10000, code / 100 % 100, code % 100);
}

static const char *absolute_path(const struct module *module) {
    static char resolved[PATH_MAX];
    if (!*module->path)
        return program_path();
    return *module->path != '/' && realpath(module->path, resolved) ? resolved : module->path;
}

void define_module(word number, const struct module *module) {
    char version[48];
    const char *path = absolute_path(module);
    read_version(module, version, sizeof version);
    const Elf64_Phdr *first_segment = find_header(module, PT_LOAD);
    begin_definitions();
    add_line("module");
    add_number(number);
    add_text(path);
    add_identity(module, path);
    add_number(first_segment ? first_segment->p_vaddr : 0);
    add_text(version);
    end_definitions_for_stack();
}
