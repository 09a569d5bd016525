/* The table of traced calls, as data. */
#pragma once

#include "core/entry.h"
#include "core/journal.h"

enum row {
#define CALL(name, ...) ROW_##name,
#define UNEXPORTED(name, ...) ROW_##name,
#include "core/calls.def"
#undef CALL
#undef UNEXPORTED
    ROW_COUNT
};

struct library {
    const char *name;
    const char *file_prefix;
    int not_supported; /* what an entry returns when no real function stands behind it */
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
    ACTION_count,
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

extern const struct library library_cuda;
extern const struct call calls[ROW_COUNT];

static inline bool is_work(unsigned row) {
    return calls[row].action == ACTION_count || calls[row].action == ACTION_launch;
}

/* The exported row with this exact name, or -1. */
int find_row(const char *name);
