#include "safe_point.h"

#include "core/symbols.h"
#include "stacks/cfi.h"

#include <linux/futex.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MOST_FRAMES 2048

/* The allocator itself reads files in /proc and /sys, at times with its lock held. */
static bool reads_a_file(const struct target *target, word descriptor) {
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", target->pid, (int)descriptor);
    return stat(path, &status) || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
}

enum wait_kind classify_wait(const struct target *target, const struct thread_state *state) {
    switch (state->call) {
    case -1:
        return RUNS;
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
        return WAITS_FOR_EVENTS;
    case SYS_accept:
    case SYS_accept4:
    case SYS_clock_nanosleep:
    case SYS_epoll_pwait:
    case SYS_epoll_wait:
    case SYS_nanosleep:
    case SYS_pause:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_restart_syscall:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
    case SYS_sched_yield:
    case SYS_wait4:
    case SYS_waitid:
        return WAITS;
    case SYS_read:
        return reads_a_file(target, state->arguments[0]) ? IS_BUSY_IN_KERNEL : WAITS;
    case SYS_futex:
        /* Conditions, semaphores and joins wait this way, and the C library's own locks do not. */
        return (state->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ? WAITS
                                                                           : IS_BUSY_IN_KERNEL;
    default:
        return IS_BUSY_IN_KERNEL;
    }
}

static bool is_c_library(const struct image *image) {
    return module_is_named(&image->local, "libc-2.") || module_is_named(&image->local, "libc.so") ||
           module_is_named(&image->local, "libpthread");
}

/* Starting a thread allocates and maps memory, and so enters all of these. */
static bool must_not_be_entered(const struct image *image) {
    const struct module *module = &image->local;
    return module_is_named(module, "ld-") || symbol_in(module, "_dl_debug_state") ||
           symbol_in(module, "malloc") || module_is_named(module, "libucm") ||
           module_is_named(module, "libgpuleak");
}

static bool read_word(const void *target, word address, word *value) {
    return read_target(target, address, value, sizeof *value);
}

bool is_at_safe_point(struct target *target, const struct thread_state *state) {
    bool is_waiting = classify_wait(target, state) < RUNS;
    /* The C library may be at the two ends: waiting, and having started the thread. In between it
     * would be running a callback, under who knows which lock. */
    enum { INNER_END, MIDDLE, OUTER_END } part = INNER_END;
    struct frame frame = state->frame;
    for (unsigned depth = 0; depth < MOST_FRAMES; depth++) {
        word pc = frame.pc - (depth || state->call >= 0);
        const struct image *image = image_at(target, pc);
        if (!image)
            return false;
        union rule rule = find_rule_in(&image->local, local_address(image, pc));
        if (rule.base == BASE_OUTERMOST)
            return part == OUTER_END;
        if (is_c_library(image)) {
            if (part == INNER_END && !is_waiting)
                return false;
            part = part == MIDDLE ? OUTER_END : part;
        } else if (part == OUTER_END || must_not_be_entered(image)) {
            return false;
        } else {
            part = MIDDLE;
        }
        if (!step_out(&frame, rule, read_word, target))
            return false;
    }
    return false;
}
