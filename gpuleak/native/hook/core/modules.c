#include "core/modules.h"

#include "core/system.h"

struct search {
    word address;
    const char *file_prefix, *symbol;
    bool awaits_hook;
    struct module found;
};

static lock walking;
HOT_DATA static unsigned generation;

void pause_module_walks(void) { take_lock(&walking); }
void resume_module_walks(void) { drop_lock(&walking); }

int walk_modules(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
    pause_module_walks();
    int stopped = dl_iterate_phdr(visit, data);
    resume_module_walks();
    return stopped;
}

static int matches(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    struct module *module = &search->found;
    *module = (struct module){info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    if (!search->file_prefix)
        return segment_flags(module, search->address) != 0;
    if (!module_is_named(module, search->file_prefix))
        return false;
    bool is_hook = segment_flags(module, (word)direct_entries);
    search->awaits_hook &= !is_hook;
    if (is_hook || search->awaits_hook)
        return false;
    search->address = search->symbol ? (word)symbol_in(module, search->symbol) : 0;
    return !search->symbol || search->address;
}

static bool find_module(struct search search, struct module *found) {
    bool matched = walk_modules(matches, &search);
    *found = search.found;
    return matched;
}

bool find_module_at(word address, struct module *found) {
    return find_module((struct search){.address = address}, found);
}

bool find_module_named(const char *file_prefix, struct module *found) {
    return find_module((struct search){.file_prefix = file_prefix}, found);
}

RARE void *find_symbol(const char *file_prefix, const char *name) {
    struct search search = {.file_prefix = file_prefix, .symbol = name};
    return walk_modules(matches, &search) ? (void *)search.address : NULL;
}

RARE void *find_symbol_after_hook(const char *name) {
    struct search search = {.file_prefix = "", .symbol = name, .awaits_hook = true};
    return walk_modules(matches, &search) ? (void *)search.address : NULL;
}

bool is_writable(word address) {
    struct module module;
    if (!find_module_at(address, &module))
        return true;
    /* The loader protects whole pages, and leaves a last part of one as it is. */
    const Elf64_Phdr *fixed = find_header(&module, PT_GNU_RELRO);
    word fixed_start = fixed ? module.bias + fixed->p_vaddr : 0;
    word fixed_end = fixed ? (fixed_start + fixed->p_memsz) & ~(word)(getpagesize() - 1) : 0;
    return segment_flags(&module, address) & PF_W &&
           (address < fixed_start || address >= fixed_end);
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
    walk_modules(read_unload_count, &changed);
    return changed;
}
