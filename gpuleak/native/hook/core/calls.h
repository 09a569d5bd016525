/* The table of traced calls, as data. */
#pragma once

#include "core/entry.h"
#include "core/journal.h"
#include "core/work.h"

enum row {
#define CALL(name, ...) ROW_##name,
#define UNEXPORTED(name, ...) ROW_##name,
#include "core/calls.def"
#undef CALL
#undef UNEXPORTED
    ROW_COUNT
};

/* What a result means. One that is not listed is of the class "other". */
#define OUT_OF_MEMORY "out-of-memory"
#define INVALID_ARGUMENT "invalid-argument" /* the only class that can be the caller's fault */
#define HARDWARE "hardware"

struct error {
    int result;
    const char *class;
    const char *only_to; /* an action, if it means that for no other */
};

struct call;
struct runtime;

/* While gpuleak reclaims, it takes the call's place: it passes it on, or answers it. */
struct pending_call;
typedef word call_guard(const struct pending_call *pending);

struct library {
    const char *name;
    const char *file_prefix;
    int not_supported;          /* what an entry returns when no real function stands behind it */
    const struct error *errors; /* up to one whose result is 0 */
    /* The rest is for a GPU vendor's runtime, of which a process has only one copy. */
    const char *vendor;
    uint64_t granule_bytes;     /* sizes round up to it, and smaller allocations share one */
    uint64_t graph_chunk_bytes; /* the same, for what outlives a graph's launch */
    /* Adds what any of its calls needs, such as the context and the device. */
    void (*note_call)(const struct call *, const struct invocation *, struct record *);
    call_guard *guard;             /* for its rows that have none */
    const struct runtime *runtime; /* what its guards need of it */
    bool may_keep_exports;         /* some releases never free what was once exported */
    bool has_imports_rewritten;    /* UCX points every module's imports of it at its own wrappers */
};

/* Where a record's field comes from: ARG or OUT, or 0 for nowhere. */
typedef uint8_t source;
#define SOURCE_INDEX 0x0f
#define SOURCE_ARG 0x10
#define SOURCE_OUT 0x20
#define RETURNED 0x40   /* the call returns the handle, or NULL if it fails */
#define PER_THREAD 0x80 /* stream 0 means the thread's own stream */
#define ARG(index) (SOURCE_ARG | (index))
#define OUT(index) (SOURCE_OUT | (index))

enum action {
    ACTION_look_up,
    ACTION_acquire,
    ACTION_release,
    ACTION_retain,
    ACTION_export,
    ACTION_import,
    ACTION_change,
    ACTION_launch,
    ACTION_count, /* work that is only counted */
    ACTION_run,   /* work that is counted, and that can wait for another process */
    ACTION_guard, /* of interest only while gpuleak reclaims */
    ACTION_reclaim,
    ACTION_set,
    ACTION_find,
    ACTION_start_work,
    ACTION_shut_down,
};

struct call {
    const char *name;
    const struct library *library;
    const char *kind, *action_name;
    const char *released_in; /* the library whose calls end it, if that is another */
    const bool *only_if;     /* a call that is too frequent to record unless it can matter */
    /* Adds what the sources cannot express. Runs after failed calls too, and may clear the
     * record's call to have none written. */
    record_detail *after;
    call_guard *guard;
    enum action action;
    source handle, size, related;
    source scope;  /* what takes the reference along when it ends; by default the current context */
    source stream; /* for calls that a graph may capture */
    uint8_t stack_words; /* how much of the arguments travels on the stack */
    bool is_unexported, returns_nothing;
    /* For calls that take less time than the hook's own queries. */
    bool is_instant;    /* it moves no memory, so it is timed only where it takes effect */
    bool skips_context; /* unless it fails */
};

/* table.c fills it in. */
extern const struct call calls[ROW_COUNT];

static inline bool is_only_counted(unsigned row) {
    return calls[row].action == ACTION_count || calls[row].action == ACTION_run;
}

static inline bool is_work(unsigned row) {
    return is_only_counted(row) || calls[row].action == ACTION_launch;
}

static inline bool is_recorded(unsigned row) {
    return !is_only_counted(row) && calls[row].action != ACTION_guard;
}

/* Whether a version of it that the hook does not know would matter. */
static inline bool must_be_seen(unsigned row) {
    return is_recorded(row) || (calls[row].guard && LOAD(is_guarding));
}

static inline word read_source(source from, const struct invocation *invocation, bool succeeded) {
    if (!(from & (SOURCE_ARG | SOURCE_OUT)))
        return 0;
    word value = argument(invocation, from & SOURCE_INDEX);
    if (from & SOURCE_OUT)
        return succeeded && value ? *(const word *)value : 0;
    return value;
}

/* The exported row with this exact name, or -1. */
int find_row(const char *name);

/* For a name that no row has: whether it is that of a runtime's recorded call, with another _vN. */
bool is_unknown_version(const char *name);
