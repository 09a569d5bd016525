/* Finds symbols in loaded modules without the loader's help, since the hook wraps that help.
 * Sanitizers and allocators call dlsym before libc is ready, so this calls nothing in libc. */
#pragma once

#include "core/entry.h"

#include <link.h>
#include <stdbool.h>

#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread")))

bool same_text(const char *left, const char *right);

/* The default version of a symbol that this module itself defines, or NULL. */
void *module_symbol(word bias, const Elf64_Dyn *dynamic, const char *name);

/* Visits each place where the loader puts the address of a function that the module calls. */
typedef void import_visitor(const char *name, void **place, void *data);
void visit_imports(word bias, const Elf64_Dyn *dynamic, import_visitor *visit, void *data);

bool is_part_of_libc(const char *file);

/* The first definition after the hook's, among the modules that were loaded at start. */
void *symbol_after_hook(const char *name);

/* The C library's own definition, past any interposer. */
void *libc_symbol(const char *name);

/* symbol_after_hook, looked up once. */
BEFORE_SANITIZERS static inline void *following(void **cache, const char *name) {
    void *found = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
    if (!found) {
        found = symbol_after_hook(name);
        __atomic_store_n(cache, found, __ATOMIC_RELEASE);
    }
    return found;
}
