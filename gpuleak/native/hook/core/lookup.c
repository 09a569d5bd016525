#include "core/lookup.h"

#include "core/log.h"
#include "core/modules.h"
#include "core/observers.h"
#include "core/process.h"
#include "core/resets.h"
#include "core/symbols.h"
#include "core/system.h"
#include "core/unknown_versions.h"
#include "core/work.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

typedef void *(*dlsym_function)(void *, const char *);
typedef void *(*dlvsym_function)(void *, const char *, const char *);

void *real_targets[ROW_COUNT], *next_targets[ROW_COUNT];

/* Each is a row in the top 16 bits and a function below, and never changes once it is set. */
static word spares[SPARE_ENTRIES];
#define SPARE_ROW_SHIFT 48

bool is_direct_entry(const void *address) {
    return address >= DIRECT_ENTRY(0) &&
           address < DIRECT_ENTRY(ROW_COUNT + SPARE_ENTRIES + WATCHED_ENTRIES);
}

bool is_in_hook(const void *address) {
    struct module hook;
    struct module other;
    return find_module_at((word)direct_entries, &hook) && find_module_at((word)address, &other) &&
           hook.headers == other.headers;
}

void *wrap_function(unsigned row, void *function) {
    if (!function || is_direct_entry(function))
        return function;
    word wanted = (word)row << SPARE_ROW_SHIFT | (word)function;
    for (unsigned index = 0; index < SPARE_ENTRIES; index++) {
        word found = 0;
        if (__atomic_compare_exchange_n(&spares[index], &found, wanted, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE) ||
            found == wanted)
            return DIRECT_ENTRY(ROW_COUNT + index);
    }
    report_gap("call-not-wrapped", calls[row].name);
    return function;
}

RARE static void *learn_real_target(unsigned row) {
    int saved_errno = errno;
    void *found = find_symbol(calls[row].library->file_prefix, calls[row].name);
    STORE(real_targets[row], found);
    errno = saved_errno;
    return found;
}

void *real_target(unsigned row) {
    void *found = LOAD(real_targets[row]);
    return found ? found : learn_real_target(row);
}

/* Only the library's own function is replaced. Replacing by name would send another interposer,
 * which asks for the function that it wraps, back to itself. */
void *substitute(unsigned row, void *address) {
    if (!address || (calls[row].action == ACTION_guard && LOAD(needs_no_guards)))
        return address;
    if (address == real_target(row))
        return DIRECT_ENTRY(row);
    /* Another version of the symbol, or a second copy of the library. */
    struct module module;
    if (!is_only_counted(row) && find_module_at((word)address, &module) &&
        module_is_named(&module, calls[row].library->file_prefix) && !is_in_hook(address))
        return wrap_function(row, address);
    if (!is_in_hook(address))
        log_line("%s was found outside %s, and is left as it is", calls[row].name,
                 calls[row].library->file_prefix);
    return address;
}

static void *search_global_scope(const char *name) {
    /* volatile forbids a tail call: RTLD_NEXT must see the hook as the caller. */
    void *volatile found = ((dlsym_function)libc_symbol("dlsym"))(RTLD_NEXT, name);
    /* Before glibc 2.36 RTLD_NEXT gives a symbol's oldest version, not its default one. */
    struct module module;
    void *newest = found && find_module_at((word)found, &module) ? symbol_in(&module, name) : NULL;
    return newest ? newest : found;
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

/* What the caller would have been bound to without the hook. */
RARE static void *learn_next_target(unsigned row, word caller) {
    int saved_errno = errno;
    const char *name = calls[row].name;
    void *global = search_global_scope(name);
    void *found = global ? global : search_scope_of(caller, name);
    if (!found)
        found = real_target(row);
    if (!found)
        found = find_symbol("", name);
    if (!global)
        clear_loader_error();
    if (!found)
        log_line("%s was called, and no library defines it", name);
    /* Going through the direct entry keeps the call visible to UCX, which patches that entry. */
    void *entry = substitute(row, found);
    found = is_work(row) || !is_recorded(row) ? found : entry; /* which would see it twice */
    /* A process has one driver, but each Python wheel may bring its own copy of a library. */
    if (global || (entry == DIRECT_ENTRY(row) && calls[row].library->vendor))
        STORE(next_targets[row], found);
    errno = saved_errno;
    return found;
}

static void *next_target(unsigned row, word caller) {
    void *found = LOAD(next_targets[row]);
    return found ? found : learn_next_target(row, caller);
}

void *find_target(unsigned entry, word caller, unsigned *row) {
    *row = entry & ~EXPORTED_ENTRY;
    if (entry & EXPORTED_ENTRY)
        return next_target(*row, caller);
    if (entry < ROW_COUNT)
        return real_target(entry);
    word spare = LOAD(spares[entry - ROW_COUNT]);
    *row = spare >> SPARE_ROW_SHIFT;
    return (void *)(spare & (((word)1 << SPARE_ROW_SHIFT) - 1));
}

static __thread int refusal;
static int refuse(void) { return refusal; }

__attribute__((used)) void *find_counted_target(unsigned entry, word caller) {
    if (entry >= ROW_COUNT + SPARE_ENTRIES && !(entry & EXPORTED_ENTRY))
        return enter_unknown_version(entry - ROW_COUNT - SPARE_ENTRIES);
    unsigned row;
    void *target = find_target(entry, caller, &row);
    refusal = calls[row].library->not_supported;
    return target ? target : (void *)refuse;
}

/* Answers as if the hook exported nothing: a program may probe for a library this way. */
static void *look_past_hook(const char *name, word caller) {
    void *found = search_global_scope(name);
    if (!found)
        found = search_scope_of(caller, name);
    /* Repeating the failed search leaves its message for dlerror. */
    return found ? found : search_global_scope(name);
}

/* UCX up to 1.15 takes what comes after itself for the real function. Its wrappers would then go
 * round the hook, for every caller. */
BEFORE_SANITIZERS static void *answer_for_ucx(const char *name, word caller) {
    int row = find_row(name);
    struct module module;
    bool is_asked = row >= 0 && calls[row].library->has_imports_rewritten &&
                    find_module_at(caller, &module) && module_is_named(&module, "libucm");
    return is_asked ? substitute(row, real_target(row)) : NULL;
}

__typeof__(import_observer) import_observer;

BEFORE_SANITIZERS static void notice_import(const char *name, word caller) {
    for (const char *prefix = "PyInit_"; *prefix; prefix++, name++)
        if (*name != *prefix)
            return;
    if (import_observer)
        import_observer(name, caller);
}

BEFORE_SANITIZERS struct route route_dlsym(void *handle, const char *name, const char *unused,
                                           word caller) {
    (void)unused;
    static void *cache;
    dlsym_function look_up = following(&cache, "dlsym");
    if (name)
        notice_import(name, caller);
    void *answer = handle == RTLD_NEXT && name ? answer_for_ucx(name, caller) : NULL;
    if (answer)
        return (struct route){.answer = answer};
    int row = handle == RTLD_NEXT || !name ? -1 : find_row(name);
    if (row < 0 && handle != RTLD_NEXT && handle != RTLD_DEFAULT && name &&
        is_unknown_version(name)) {
        void *function = look_up(handle, name);
        return (struct route){.answer = function ? watch_unknown_version(name, function) : NULL};
    }
    if (row < 0)
        return (struct route){.jump_to = look_up};
    void *found = look_up(handle, name);
    if (found && is_in_hook(found) && !is_direct_entry(found))
        found = look_past_hook(name, caller);
    return (struct route){.answer = substitute(row, found)};
}

BEFORE_SANITIZERS struct route route_dlvsym(void *handle, const char *name, const char *version,
                                            word caller) {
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

/* Unlike dlopen, dlclose means the same whoever calls it. */
__attribute__((visibility("default"))) int dlclose(void *handle) {
    static void *cache;
    int result = ((int (*)(void *))following(&cache, "dlclose"))(handle);
    int saved_errno = errno;
    if (notice_unloads()) {
        for (unsigned row = 0; row < ROW_COUNT; row++) {
            STORE(real_targets[row], NULL);
            STORE(next_targets[row], NULL);
        }
        RUN_RESETS(unload_resets);
    }
    errno = saved_errno;
    return result;
}
