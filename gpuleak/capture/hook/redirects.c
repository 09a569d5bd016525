#include "redirects.h"

#include "definitions.h"
#include "lookup.h"
#include "modules.h"
#include "process.h"
#include "shared_handles.h"
#include "stub.h"
#include "symbols.h"
#include "system.h"

#include <dlfcn.h>
#include <sys/mman.h>

#define MOST_REDIRECTS 8192
#define MOST_MODULES 4096
#define PAGE_BYTES 4096

static struct redirect {
    void **place, *original, *entry;
    unsigned row;
    bool is_protected;
} redirects[MOST_REDIRECTS];
static unsigned redirect_count;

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
    word page = (word)redirect->place & ~(word)(PAGE_BYTES - 1);
    if (redirect->is_protected && syscall(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE))
        return;
    __atomic_compare_exchange_n(redirect->place, &from, to, false, __ATOMIC_ACQ_REL,
                                __ATOMIC_ACQUIRE);
    if (redirect->is_protected)
        syscall(SYS_mprotect, page, PAGE_BYTES, PROT_READ);
}

static void apply(struct redirect redirect) {
    if (redirect_count == MOST_REDIRECTS) {
        report_gap("call-not-wrapped", calls[redirect.row].name);
        return;
    }
    redirects[redirect_count] = redirect;
    STORE(redirect_count, redirect_count + 1);
    exchange(&redirect, redirect.original, redirect.entry);
}

/* Where a slot's entry continues when it has counted, and where it goes to have a call recorded. */
/* NOLINTNEXTLINE(misc-use-internal-linkage): the entry points read them */
__attribute__((used)) void *slot_targets[ROW_COUNT], *slot_recorders[ROW_COUNT];

static void *entry_for_slot(unsigned row, void *function) {
#ifdef __x86_64__
    if (is_work(row)) {
        STORE(slot_targets[row], function);
        if (calls[row].action == ACTION_launch)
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
    bool is_count = calls[row].action == ACTION_count;
    bool is_sound = stub.slot_offset && (is_count || stub.stack_words == calls[row].stack_words) &&
                    slot % sizeof(word) == 0 && segment_flags(driver, slot) & PF_W &&
                    is_writable(slot) && segment_flags(driver, *(word *)slot) & PF_X;
    return is_sound ? (void **)slot : NULL;
}

bool redirect_driver(void) {
    struct module driver;
    void *handle =
        find_module_named(library_cuda.file_prefix, &driver) ? hold_module(driver.path) : NULL;
    if (!handle)
        return false;
    held_modules[held_count++] = handle;
    void **slots[ROW_COUNT] = {0};
    for (unsigned row = 0; row < ROW_COUNT; row++) {
        bool is_wanted = calls[row].library == &library_cuda && calls[row].action != ACTION_look_up;
        const uint8_t *code = is_wanted ? symbol_in(&driver, calls[row].name) : NULL;
        slots[row] = code ? find_slot(&driver, code, row) : NULL;
        if (code && !slots[row] && calls[row].action != ACTION_count)
            return false;
    }
    if (slots[ROW_cuLaunchKernel]) {
        begin_definitions();
        add_line("counts-work");
        end_definitions();
    }
    /* Releases first: an acquisition whose release went unseen would look leaked. */
    for (int is_release = 1; is_release >= 0; is_release--) {
        for (unsigned row = 0; row < ROW_COUNT; row++) {
            if (!slots[row] || (calls[row].action == ACTION_release) != is_release)
                continue;
            void *original = LOAD(*slots[row]);
            void *entry = entry_for_slot(row, original);
            apply((struct redirect){slots[row], original, entry, row, false});
        }
    }
    return true;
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
    if (row < 0 || calls[row].library == &library_cuda || is_in_hook(original))
        return;
    void *function = bound_function(importer, original, name);
    struct module definer;
    /* Going round another tool's close would change what that tool sees. */
    if (!function ||
        (is_close && !(find_module_at((word)function, &definer) && is_part_of_libc(definer.path))))
        return;
    void *entry = is_close ? (void *)close_while_attached : wrap_function(row, function);
    apply((struct redirect){place, original, entry, row, !is_writable((word)place)});
}

static void redirect_imports_of(const char *path) {
    void *handle = held_count < MOST_MODULES ? hold_module(path) : NULL;
    if (!handle)
        return;
    /* A handle is the loader's record of the module. */
    const struct link_map *record = handle;
    struct importer importer = {.handle = handle};
    unsigned count_before = redirect_count;
    if (find_module_at((word)record->l_ld, &importer.module) && !is_in_hook(record->l_ld))
        visit_imports(record->l_addr, record->l_ld, redirect_import, &importer);
    if (redirect_count > count_before)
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

void redirect_imports(void) {
    static struct listing listing;
    listing.used = 0;
    walk_modules(list_module, &listing);
    seen_loads = listing.loads;
    for (size_t at = 0; at < listing.used; at += strlen(listing.paths + at) + 1)
        redirect_imports_of(listing.paths + at);
}

const char *find_lost_redirect(void) {
    for (unsigned index = 0; index < redirect_count; index++) {
        const struct redirect *redirect = &redirects[index];
        if (calls[redirect->row].library == &library_cuda &&
            LOAD(*redirect->place) != redirect->entry)
            return calls[redirect->row].name;
    }
    return NULL;
}

void undo_redirects(void) {
    while (redirect_count) {
        const struct redirect *redirect = &redirects[redirect_count - 1];
        exchange(redirect, redirect->entry, redirect->original);
        STORE(redirect_count, redirect_count - 1);
    }
    seen_loads = 0;
}

void release_modules(void) {
    while (held_count)
        drop_module(held_modules[--held_count]);
}
