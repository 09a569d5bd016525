/* The modules that are loaded now. */
#pragma once

#include "core/entry.h"

#include <link.h>
#include <stdbool.h>

struct module {
    const char *path; /* empty for the program itself */
    word bias;
    const Elf64_Phdr *headers;
    unsigned header_count;
};

int walk_modules(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data);
bool find_module_at(word address, struct module *found);
bool find_module_named(const char *file_prefix, struct module *found);
bool module_is_named(const struct module *module, const char *file_prefix);
const Elf64_Phdr *find_header(const struct module *module, unsigned type);
/* Of the segment that holds the address, or 0 if none does. */
unsigned segment_flags(const struct module *module, word address);
/* False for constants, and for data that the loader made read-only. */
bool is_writable(word address);
void *symbol_in(const struct module *module, const char *name);

/* A symbol from the first module that defines it and whose file name starts this way. */
void *find_symbol(const char *file_prefix, const char *name);
/* The same among the modules that were loaded after the hook. */
void *find_symbol_after_hook(const char *name);

/* Grows when a module is unloaded. What is known about addresses holds for one generation. */
unsigned module_generation(void);
/* Returns whether a module has gone since the last call. */
bool notice_unloads(void);

/* A fork during a walk would leave the loader's own lock held in the child. */
void pause_module_walks(void);
void resume_module_walks(void);
