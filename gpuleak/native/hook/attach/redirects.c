#include "attach/redirects.h"

#include "attach/static_pointers.h"
#include "core/definitions.h"
#include "core/descriptors.h"
#include "core/log.h"
#include "core/lookup.h"
#include "core/modules.h"
#include "core/pointers.h"
#include "core/process.h"
#include "core/session.h"
#include "core/symbols.h"
#include "core/system.h"
#include "core/work.h"
#include "cuda/library.h"
#include "cuda/stub.h"
#include "pools/attaching.h"
#include "pools/imports.h"
#include "reclaim/guards.h"

#include <dlfcn.h>
#include <string.h>

#define MOST_REDIRECTS 8192
#define MOST_MODULES 4096

static struct redirect {
    void **place, *original, *entry;
    unsigned row;
    bool is_protected;
} redirects[MOST_REDIRECTS];
static unsigned redirect_count, applied_count;

/* The driver's functions whose stubs are not understood, by row. */
static void *without_slot[ROW_COUNT];
static word lowest_function, highest_function;
static bool counts_work, wants_guards, lacks_guard;

static void *held_modules[MOST_MODULES];
static unsigned held_count;
static unsigned long long seen_loads;

/* Waits until the module is fully loaded, and keeps it so. */
static void *hold_module(const char *path) {
    void *(*open_module)(const char *, int) = libc_symbol("dlopen");
    return open_module(*path ? path : NULL, RTLD_LAZY | RTLD_NOLOAD);
}

static void drop_module(void *handle) { ((int (*)(void *))libc_symbol("dlclose"))(handle); }

static void exchange(const struct redirect *redirect, void *from, void *to) {
    exchange_pointer(redirect->place, redirect->is_protected, from, to);
}

static void plan(struct redirect redirect) {
    if (redirect_count == MOST_REDIRECTS) {
        report_gap("call-not-wrapped", calls[redirect.row].name);
        return;
    }
    redirects[redirect_count] = redirect;
    STORE(redirect_count, redirect_count + 1);
}

/* Releases first: an acquisition whose release went unseen would look leaked. */
static void apply_plan(void) {
    for (int is_release = 1; is_release >= 0; is_release--) {
        for (unsigned index = applied_count; index < redirect_count; index++) {
            const struct redirect *redirect = &redirects[index];
            if ((calls[redirect->row].action == ACTION_release) == is_release)
                exchange(redirect, redirect->original, redirect->entry);
        }
    }
    applied_count = redirect_count;
}

/* Where a slot's entry continues when it has counted, and where it goes to have a call recorded. */
/* NOLINTNEXTLINE(misc-use-internal-linkage): the entry points read them */
__attribute__((used)) void *slot_targets[ROW_COUNT], *slot_recorders[ROW_COUNT];

static bool needs_guard(unsigned row) { return calls[row].guard && LOAD(is_guarding); }

static void *entry_for_slot(unsigned row, void *function) {
#ifdef __x86_64__
    if (is_work(row)) {
        STORE(slot_targets[row], function);
        if (calls[row].action == ACTION_launch || needs_guard(row))
            STORE(slot_recorders[row], wrap_function(row, function));
        return slot_entries + ((size_t)row * DIRECT_ENTRY_BYTES);
    }
#endif
    return wrap_function(row, function);
}

static void **find_slot(const struct module *driver, const uint8_t *code, unsigned row) {
    struct stub stub = read_stub(code);
    word slot = (word)code + stub.slot_offset;
    /* A count moves no argument, so their number is all the same to it. */
    bool moves_none = is_only_counted(row) && !needs_guard(row);
    bool has_arguments = moves_none || stub.jumps || stub.stack_words == calls[row].stack_words;
    bool is_sound = stub.slot_offset && has_arguments && slot % sizeof(word) == 0 &&
                    segment_flags(driver, slot) & PF_W && is_writable(slot) &&
                    segment_flags(driver, *(word *)slot) & PF_X;
    return is_sound ? (void **)slot : NULL;
}

static bool is_wanted(unsigned row) { return calls[row].action != ACTION_guard || wants_guards; }

static bool is_redirected(unsigned row) {
    for (unsigned index = 0; index < applied_count; index++)
        if (redirects[index].row == row)
            return true;
    return false;
}

static void plan_slots(const struct module *driver) {
    lowest_function = highest_function = 0;
    counts_work = lacks_guard = false;
    for (unsigned row = 0; row < ROW_COUNT; row++) {
        bool needs_slot = calls[row].library == &library_cuda && is_wanted(row) &&
                          calls[row].action != ACTION_look_up && !is_redirected(row);
        uint8_t *code = needs_slot ? symbol_in(driver, calls[row].name) : NULL;
        void **slot = code ? find_slot(driver, code, row) : NULL;
        if (slot) {
            void *original = LOAD(*slot);
            plan((struct redirect){slot, original, entry_for_slot(row, original), row, false});
        } else if (code) {
            log_line("the stub of %s is not understood", calls[row].name);
            lacks_guard |= calls[row].guard != NULL;
        }
        /* Work that is counted only in part would mislead. */
        without_slot[row] = slot || !is_recorded(row) ? NULL : code;
        word address = (word)without_slot[row];
        if (address && (!lowest_function || address < lowest_function))
            lowest_function = address;
        highest_function = address > highest_function ? address : highest_function;
        counts_work |= slot && row == ROW_cuLaunchKernel;
    }
}

struct importer {
    struct module module;
    void *handle;
};

/* What the import is bound to, or will be at its first call. */
static void *bound_function(const struct importer *importer, void *bound, const char *name) {
    if (!segment_flags(&importer->module, (word)bound) ||
        bound == symbol_in(&importer->module, name))
        return bound;
    void *(*look_up)(void *, const char *) = libc_symbol("dlsym");
    void *program = hold_module("");
    void *found = look_up(program, name);
    drop_module(program);
    /* A program that takes a function's address makes its own import stand for that function. */
    if (segment_flags(&importer->module, (word)found) &&
        found != symbol_in(&importer->module, name))
        found = find_symbol("", name);
    return found ? found : look_up(importer->handle, name);
}

static void redirect_import(const char *name, void **place, void *importer) {
    bool is_close = same_text(name, "close");
    int row = is_close ? ROW_close : find_row(name);
    void *original = LOAD(*place);
    if (row < 0 || !is_wanted(row) || is_in_hook(original))
        return;
    /* Another vendor's calls would be seen only in part, and nothing that they made before. */
    if (calls[row].library->vendor && calls[row].library != &library_cuda)
        return;
    /* An import that is bound to the driver is one of the static pointers. */
    if (calls[row].library == &library_cuda &&
        (!without_slot[row] || original == without_slot[row]))
        return;
    void *function = bound_function(importer, original, name);
    struct module definer;
    /* Going round another tool's close would change what that tool sees. */
    if (!function ||
        (is_close && !(find_module_at((word)function, &definer) && is_part_of_libc(definer.path))))
        return;
    void *entry = is_close ? (void *)close_while_attached : wrap_function(row, function);
    plan((struct redirect){place, original, entry, row, !is_writable((word)place)});
}

/* A static runtime, Open MPI and the Python bindings keep what they looked up in their own data. */
static void redirect_static_pointer(void **place, void *function) {
    for (unsigned row = 0; row < ROW_COUNT; row++)
        if (function == without_slot[row])
            plan((struct redirect){place, function, wrap_function(row, function), row,
                                   !is_writable((word)place)});
}

static void redirect_imports_of(const char *path) {
    void *handle = held_count < MOST_MODULES ? hold_module(path) : NULL;
    if (!handle)
        return;
    /* A handle is the loader's record of the module. */
    const struct link_map *record = handle;
    struct importer importer = {.handle = handle};
    unsigned count_before = redirect_count;
    bool has_pool = false;
    if (find_module_at((word)record->l_ld, &importer.module) && !is_in_hook(record->l_ld)) {
        visit_imports(record->l_addr, record->l_ld, redirect_import, &importer);
        has_pool = redirect_pools_of(&importer.module);
        if (highest_function && !module_is_named(&importer.module, library_cuda.file_prefix))
            visit_static_pointers(&importer.module, lowest_function, highest_function,
                                  redirect_static_pointer);
    }
    if (redirect_count > count_before || has_pool)
        held_modules[held_count++] = handle;
    else
        drop_module(handle);
}

struct listing {
    char paths[1 << 20]; /* one after another */
    size_t used;
    unsigned long long loads;
};

/* Copies the names, because the loader may not be called from inside its own walk. */
static int list_module(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    struct listing *listing = data;
    listing->loads = info->dlpi_adds;
    size_t length = strlen(info->dlpi_name) + 1;
    if (listing->loads == seen_loads || length > sizeof listing->paths - listing->used)
        return 1;
    memcpy(listing->paths + listing->used, info->dlpi_name, length);
    listing->used += length;
    return 0;
}

static void plan_imports(void) {
    static struct listing listing;
    listing.used = 0;
    walk_modules(list_module, &listing);
    seen_loads = listing.loads;
    for (size_t at = 0; at < listing.used; at += strlen(listing.paths + at) + 1)
        redirect_imports_of(listing.paths + at);
}

void redirect_imports(void) {
    plan_imports();
    apply_plan();
}

bool plan_driver_redirects(bool with_guards) {
    wants_guards = with_guards;
    struct module driver;
    void *handle =
        find_module_named(library_cuda.file_prefix, &driver) ? hold_module(driver.path) : NULL;
    if (!handle)
        return false;
    held_modules[held_count++] = handle;
    plan_slots(&driver);
    plan_imports();
    for (unsigned index = 0; index < redirect_count; index++)
        if (calls[redirects[index].row].library == &library_cuda &&
            is_recorded(redirects[index].row) && !is_work(redirects[index].row))
            return true;
    return false;
}

void redirect_driver(void) {
    if (counts_work) {
        begin_definitions();
        add_line("counts-work");
        end_definitions();
    }
    for (unsigned row = 0; row < ROW_COUNT; row++)
        if (without_slot[row])
            report_gap("stub-not-understood", calls[row].name);
    /* No gap could be reported while the plan was made. */
    for (unsigned index = 0; index < redirect_count; index++)
        if (redirects[index].entry == redirects[index].original)
            report_gap("call-not-wrapped", calls[redirects[index].row].name);
    if (redirect_count == MOST_REDIRECTS)
        report_gap("call-not-wrapped", "some");
    apply_plan();
}

const char *find_lost_redirect(void) {
    for (unsigned index = 0; index < redirect_count; index++) {
        const struct redirect *redirect = &redirects[index];
        if (calls[redirect->row].library == &library_cuda && !without_slot[redirect->row] &&
            LOAD(*redirect->place) != redirect->entry)
            return calls[redirect->row].name;
    }
    return NULL;
}

const char *find_unguarded_call(void) {
    for (unsigned index = 0; index < redirect_count; index++)
        lacks_guard |= redirects[index].entry == redirects[index].original;
    return lacks_guard || find_lost_redirect() ? "not all of the driver's calls can be redirected"
                                               : NULL;
}

void undo_redirects(bool owes_closes) {
    unsigned kept_count = 0;
    for (unsigned index = 0; index < redirect_count; index++) {
        struct redirect redirect = redirects[index];
        if (owes_closes && index < applied_count && settles_debts(&calls[redirect.row]))
            redirects[kept_count++] = redirect;
        else
            exchange(&redirect, redirect.entry, redirect.original);
    }
    STORE(redirect_count, kept_count);
    applied_count = kept_count;
    seen_loads = 0;
    if (LOAD(was_attached))
        restore_imports();
}

void release_modules(void) {
    /* The driver comes first, and stays while some of its slots are the hook's. */
    while (held_count > (redirect_count > 0))
        drop_module(held_modules[--held_count]);
}
