/* The files that one process writes. docs/internals.md describes them.
 * No descriptor stays open: a program may close them all and reuse the numbers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_DEVICE 0xff
#define UNKNOWN_FREE_BYTES UINT64_MAX /* in `related`, after running out of memory */
#define FLAG_NO_EFFECT 1              /* the call succeeded and ended or began nothing */
#define FLAG_IN_GRAPH 2               /* it acts when the graph in `related` is launched */
#define FLAG_ON_HOST 4                /* its memory is the host's */
#define FLAG_DESCRIPTOR 8             /* it names its memory by a file descriptor */
#define FLAG_MANAGED 16               /* its memory moves between the host and the device */
#define FLAG_OWED 32    /* it ends what gpuleak had reclaimed, and never reached the driver */
#define FLAG_RETRIED 64 /* it succeeded at the second try, after reclaiming */

struct record {
    uint16_t call; /* row + 1, written last: 0 marks the end of a segment's records */
    uint8_t device, flags;
    int32_t result;
    uint32_t stack;
    uint32_t work; /* the low bits of the work clock */
    uint64_t enter_ns, exit_ns;
    uint64_t handle, size, related;
    /* Which of these it is follows from the call's kind. */
    union {
        uint64_t context;
        uint64_t scope;          /* a registration's session, or a binding's offset */
        uint64_t reserved_bytes; /* of a pool */
        uint64_t share_key;      /* matches a handle's import to its export */
    };
};
_Static_assert(sizeof(struct record) == 64, "journal/segments.py reads this layout");

/* Adds one call's details to its record. */
struct invocation;
typedef void record_detail(const struct invocation *invocation, struct record *record);

/* Creates the journal in a new subfolder of `parent`. */
bool create_journal(const char *parent, const char *identity);
void leave_failure_marker(const char *parent, const char *identity, int reason);
/* Makes the journal visible to readers, once its first definitions are written. */
void publish_journal(void);
bool journal_is_writable(void);

/* Of the record that this thread will most likely append next. */
void prefetch_slot(void);
void append_record(const struct record *record);
void append_definition(const char *text, size_t length);
void count_lost_call(void);
void note_orderly_exit(void);

/* Where the sampler reads the work clock. */
uint64_t *published_work(void);

/* For a hook that was attached. No other thread may be writing when it closes. */
bool lease_holds(void);
void close_journal(void);
