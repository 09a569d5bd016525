#include "modules.h"

#include "symbols.h"
#include "system.h"

#include <string.h>

struct search {
    word address;
    const char *file_prefix, *symbol;
    struct module found;
};

static lock walking;
static unsigned generation;

void pause_module_walks(void) { take_lock(&walking); }
void resume_module_walks(void) { drop_lock(&walking); }

static int walk(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
    pause_module_walks();
    int stopped = dl_iterate_phdr(visit, data);
    resume_module_walks();
    return stopped;
}

static bool contains(const struct module *module, word address) {
    for (unsigned index = 0; index < module->header_count; index++) {
        const Elf64_Phdr *header = &module->headers[index];
        if (header->p_type == PT_LOAD && address - module->bias - header->p_vaddr < header->p_memsz)
            return true;
    }
    return false;
}

static int matches(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    struct module *module = &search->found;
    *module = (struct module){info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    if (!search->file_prefix)
        return contains(module, search->address);
    if (!module_is_named(module, search->file_prefix) || contains(module, (word)direct_entries))
        return false;
    search->address = search->symbol ? (word)symbol_in(module, search->symbol) : 0;
    return !search->symbol || search->address;
}

static bool find_module(struct search search, struct module *found) {
    bool matched = walk(matches, &search);
    *found = search.found;
    return matched;
}

bool find_module_at(word address, struct module *found) {
    return find_module((struct search){.address = address}, found);
}

bool find_module_named(const char *file_prefix, struct module *found) {
    return find_module((struct search){.file_prefix = file_prefix}, found);
}

void *find_symbol(const char *file_prefix, const char *name) {
    struct search search = {.file_prefix = file_prefix, .symbol = name};
    return walk(matches, &search) ? (void *)search.address : NULL;
}

bool module_is_named(const struct module *module, const char *file_prefix) {
    const char *slash = strrchr(module->path, '/');
    return !strncmp(slash ? slash + 1 : module->path, file_prefix, strlen(file_prefix));
}

const Elf64_Phdr *find_header(const struct module *module, unsigned type) {
    for (unsigned index = 0; index < module->header_count; index++)
        if (module->headers[index].p_type == type)
            return &module->headers[index];
    return NULL;
}

bool is_writable(word address) {
    struct module module;
    if (!find_module_at(address, &module))
        return true;
    bool writable = false;
    for (unsigned index = 0; index < module.header_count; index++) {
        const Elf64_Phdr *header = &module.headers[index];
        if (address - module.bias - header->p_vaddr >= header->p_memsz)
            continue;
        if (header->p_type == PT_GNU_RELRO)
            return false;
        writable |= header->p_type == PT_LOAD && header->p_flags & PF_W;
    }
    return writable;
}

void *symbol_in(const struct module *module, const char *name) {
    const Elf64_Phdr *dynamic = find_header(module, PT_DYNAMIC);
    if (!dynamic)
        return NULL;
    return module_symbol(module->bias, (const Elf64_Dyn *)(module->bias + dynamic->p_vaddr), name);
}

unsigned module_generation(void) { return LOAD(generation); }

static int read_unload_count(struct dl_phdr_info *info, size_t size, void *changed) {
    (void)size;
    *(bool *)changed = LOAD(generation) != (unsigned)info->dlpi_subs;
    STORE(generation, (unsigned)info->dlpi_subs);
    return 1;
}

bool notice_unloads(void) {
    bool changed = false;
    walk(read_unload_count, &changed);
    return changed;
}
