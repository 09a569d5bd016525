/* Takes the place of a pool's functions where preloading cannot: after an attach, and for RMM,
 * whose names change with each release. One thread at a time. */
#pragma once

#include "core/modules.h"

struct replacement {
    const char *library;      /* how the name of the file that defines the function starts */
    const char *start, *part; /* how the function's name starts, and what it has further on */
    void *entry, **original;
};

/* Each ends with an empty one. */
extern const struct replacement pytorch_replacements[], rmm_replacements[];

/* In a module that is fully loaded, or in all. Returns whether it changed one. */
bool replace_imports(const struct module *importer, const struct replacement *replacements);

/* Its modules must still be loaded. Takes no lock, so a forked child can call it too. */
void restore_imports(void);
