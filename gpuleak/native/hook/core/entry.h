/* What the assembly entry points and the C side agree on.
 *
 * Each call has two entries. The exported one takes the symbol's place and continues at the next
 * definition, which may be another interposer. The direct one replaces an address that a look-up
 * found inside the traced library, and continues there and nowhere else.
 *
 * A call that is only counted never comes to C: its entries add to the work clock and jump on.
 * While gpuleak reclaims, a kernel's launch does come, to pass its guard. */
#pragma once

#define DIRECT_ENTRY_BYTES 32
#define SPARE_ENTRIES 320  /* direct entries after the last row's, bound at run time */
#define WATCHED_ENTRIES 64 /* after those, for functions whose arguments are not known */
#define EXPORTED_ENTRY 0x4000

/* Past this much work a thread counts a batch ahead, so that threads seldom meet at the clock. */
#define EXACT_WORK 65536
#define WORK_BATCH 32

#ifndef __ASSEMBLER__
#include <stdint.h>

#ifdef __x86_64__
#include "core/arch_x86_64.h"
#else
#include "core/arch_aarch64.h"
#endif

typedef uint64_t word;

struct frame {
    word pc, sp, fp;
};

/* Traced calls take only integers and pointers, so one shape carries them all. */
struct invocation {
    word registers[REGISTER_ARGUMENTS];
    struct frame caller;
};

/* Either the look-up's answer, or the function that should give it. */
struct route {
    void *answer, *jump_to;
};

/* How many of a call's one-word arguments travel on the stack. */
#define STACK_WORDS(arguments)                                                                     \
    ((arguments) > REGISTER_ARGUMENTS ? (arguments) - REGISTER_ARGUMENTS : 0)

extern char direct_entries[], slot_entries[];

word dispatch(unsigned entry, const struct invocation *invocation);
/* Where a call that is only counted continues, for its first time, or one that is only watched.
 * Never NULL. */
void *find_counted_target(unsigned entry, word caller);
struct route route_dlsym(void *handle, const char *name, const char *unused, word caller);
struct route route_dlvsym(void *handle, const char *name, const char *version, word caller);

#define DIRECT_ENTRY(index) ((void *)(direct_entries + ((uint64_t)(index) * DIRECT_ENTRY_BYTES)))

static inline word argument(const struct invocation *invocation, unsigned index) {
    if (index < REGISTER_ARGUMENTS)
        return invocation->registers[index];
    return ((const word *)invocation->caller.sp)[index - REGISTER_ARGUMENTS];
}
#endif
