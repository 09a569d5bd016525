#include "lookup.h"

#include "definitions.h"
#include "driver.h"
#include "modules.h"
#include "process.h"
#include "symbols.h"
#include "system.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

typedef void *(*dlsym_function)(void *, const char *);
typedef void *(*dlvsym_function)(void *, const char *, const char *);

static void *real[ROW_COUNT], *next[ROW_COUNT];

static void *direct_entry(unsigned row) {
    return direct_entries + ((size_t)row * DIRECT_ENTRY_BYTES);
}

static void *following(void **cache, const char *name) {
    void *found = LOAD(*cache);
    if (!found) {
        found = symbol_after_hook(name);
        STORE(*cache, found);
    }
    return found;
}

static bool is_in_hook(const void *address) {
    struct module hook;
    struct module other;
    return find_module_at((word)direct_entries, &hook) && find_module_at((word)address, &other) &&
           hook.headers == other.headers;
}

void *real_target(unsigned row) {
    void *found = LOAD(real[row]);
    if (!found) {
        int saved_errno = errno;
        found = find_symbol(calls[row].library->file_prefix, calls[row].name);
        STORE(real[row], found);
        errno = saved_errno;
    }
    return found;
}

/* Only the library's own function is replaced. Replacing by name would send another interposer,
 * which asks for the function that it wraps, back to itself. */
static void *substitute(unsigned row, void *address) {
    if (!address)
        return NULL;
    if (address == real_target(row))
        return direct_entry(row);
    return address;
}

static void *search_global_scope(const char *name) {
    /* volatile forbids a tail call: RTLD_NEXT must see the hook as the caller. */
    void *volatile found = ((dlsym_function)libc_symbol("dlsym"))(RTLD_NEXT, name);
    return found;
}

/* A module loaded with RTLD_LOCAL also sees its own dependencies. */
static void *search_scope_of(word caller, const char *name) {
    struct module module;
    if (!find_module_at(caller, &module) || !*module.path)
        return NULL;
    void *handle =
        ((void *(*)(const char *, int))libc_symbol("dlopen"))(module.path, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return NULL;
    void *found = ((dlsym_function)libc_symbol("dlsym"))(handle, name);
    ((int (*)(void *))libc_symbol("dlclose"))(handle);
    return found && !is_in_hook(found) ? found : NULL;
}

static void clear_loader_error(void) { ((char *(*)(void))libc_symbol("dlerror"))(); }

void *next_target(unsigned row, word caller) {
    void *found = LOAD(next[row]);
    if (found)
        return found;
    int saved_errno = errno;
    const char *name = calls[row].name;
    void *global = search_global_scope(name);
    found = global ? global : search_scope_of(caller, name);
    if (!found)
        found = real_target(row);
    if (!found)
        found = find_symbol("", name);
    if (!global)
        clear_loader_error();
    /* Going through the direct entry keeps the call visible to UCX, which patches that entry. */
    found = substitute(row, found);
    if (global || found == direct_entry(row))
        STORE(next[row], found);
    errno = saved_errno;
    return found;
}

/* Answers as if the hook exported nothing: a program may probe for a library this way. */
static void *look_past_hook(const char *name, word caller) {
    void *found = search_global_scope(name);
    if (!found)
        found = search_scope_of(caller, name);
    /* Repeating the failed search leaves its message for dlerror. */
    return found ? found : search_global_scope(name);
}

struct route route_dlsym(void *handle, const char *name, const char *unused, word caller) {
    (void)unused;
    static void *cache;
    dlsym_function look_up = following(&cache, "dlsym");
    int row = handle == RTLD_NEXT || !name ? -1 : find_row(name);
    if (row < 0)
        return (struct route){.jump_to = look_up};
    void *found = look_up(handle, name);
    if (found && is_in_hook(found) && found != direct_entry(row))
        found = look_past_hook(name, caller);
    return (struct route){.answer = substitute(row, found)};
}

struct route route_dlvsym(void *handle, const char *name, const char *version, word caller) {
    static void *cache;
    dlvsym_function look_up = following(&cache, "dlvsym");
    int row = handle == RTLD_NEXT || !name ? -1 : find_row(name);
    if (row < 0)
        return (struct route){.jump_to = look_up};
    void *found = look_up(handle, name, version);
    if (found && is_in_hook(found))
        found = look_past_hook(name, caller);
    /* The default scope is the caller's, which only the loader can search for a version. */
    if (!found && handle == RTLD_DEFAULT)
        return (struct route){.jump_to = look_up};
    return (struct route){.answer = substitute(row, found)};
}

/* Whether a row is the asked name itself or a version of it, such as name_v2 or name_ptsz. */
static bool is_version_of(const char *row_name, const char *asked) {
    size_t length = strlen(asked);
    return !strncmp(row_name, asked, length) && (!row_name[length] || row_name[length] == '_');
}

void substitute_driver_entry(const struct invocation *invocation, struct record *record) {
    const char *asked = (const char *)argument(invocation, 0);
    void **answer = (void **)argument(invocation, 1);
    if (record->result || !asked || !answer || !*answer)
        return;
    bool traced_name = false;
    for (unsigned row = 0; row < ROW_COUNT; row++) {
        if (calls[row].library != &library_cuda || !is_version_of(calls[row].name, asked))
            continue;
        traced_name = true;
        if (*answer == real_target(row) || *answer == direct_entry(row)) {
            *answer = direct_entry(row);
            return;
        }
    }
    /* Versions before CUDA 3.2 have 32-bit pointers, and no 64-bit program can use them. */
    int saved_errno = errno;
    if (traced_name && (int)argument(invocation, 2) >= 3020 && start_journal())
        define_gap("unknown-call-version", asked);
    errno = saved_errno;
}

/* Unlike dlopen, dlclose means the same whoever calls it. */
__attribute__((visibility("default"))) int dlclose(void *handle) {
    static void *cache;
    int result = ((int (*)(void *))following(&cache, "dlclose"))(handle);
    int saved_errno = errno;
    if (notice_unloads()) {
        for (unsigned row = 0; row < ROW_COUNT; row++) {
            STORE(real[row], NULL);
            STORE(next[row], NULL);
        }
        forget_driver();
    }
    errno = saved_errno;
    return result;
}
