#include "pools/imports.h"

#include "core/pointers.h"
#include "core/symbols.h"
#include "core/system.h"

#include <string.h>

#define MOST_IMPORTS 64

struct import {
    const struct replacement *replacement;
    const char *name;
    void **place, *function;
    bool is_unbound, is_protected;
};

struct search {
    const struct replacement *replacements;
    struct module importer;
    struct import found[MOST_IMPORTS];
    unsigned count;
};

static struct import replaced[MOST_IMPORTS];
static unsigned replaced_count;

static void note_import(const char *name, void **place, void *data) {
    struct search *search = data;
    for (const struct replacement *each = search->replacements; each->entry; each++) {
        if (strncmp(name, each->start, strlen(each->start)) != 0 || !strstr(name, each->part))
            continue;
        /* Until its first call, an import leads into its own module. */
        bool is_unbound = segment_flags(&search->importer, (word)LOAD(*place)) & PF_X;
        if (search->count < MOST_IMPORTS)
            search->found[search->count++] =
                (struct import){each, name, place, NULL, is_unbound, false};
    }
}

static void search_module(struct search *search, struct module importer) {
    const Elf64_Phdr *dynamic = find_header(&importer, PT_DYNAMIC);
    search->importer = importer;
    if (dynamic)
        visit_imports(importer.bias, (const Elf64_Dyn *)(importer.bias + dynamic->p_vaddr),
                      note_import, search);
}

static int search_listed(struct dl_phdr_info *info, size_t size, void *search) {
    (void)size;
    search_module(search, (struct module){info->dlpi_name, info->dlpi_addr, info->dlpi_phdr,
                                          info->dlpi_phnum});
    return 0;
}

static void replace(struct import import) {
    const struct replacement *replacement = import.replacement;
    void *function = find_symbol(replacement->library, import.name);
    void *known = LOAD(*replacement->original);
    void *bound = LOAD(*import.place);
    if (!function || (known && known != function) || replaced_count == MOST_IMPORTS ||
        (bound != function && !import.is_unbound))
        return;
    STORE(*replacement->original, function);
    import.function = function;
    import.is_protected = !is_writable((word)import.place);
    replaced[replaced_count] = import;
    STORE(replaced_count, replaced_count + 1);
    exchange_pointer(import.place, import.is_protected, bound, replacement->entry);
}

bool replace_imports(const struct module *importer, const struct replacement *replacements) {
    struct search search = {.replacements = replacements};
    unsigned count_before = replaced_count;
    /* The changes come afterwards: they look modules up, which cannot be done during a walk. */
    if (importer)
        search_module(&search, *importer);
    else
        walk_modules(search_listed, &search);
    for (unsigned index = 0; index < search.count; index++)
        replace(search.found[index]);
    return replaced_count > count_before;
}

void restore_imports(void) {
    for (const struct import *each = replaced; each < replaced + replaced_count; each++)
        exchange_pointer(each->place, each->is_protected, each->replacement->entry, each->function);
    STORE(replaced_count, 0);
}
