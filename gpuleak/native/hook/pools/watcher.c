/* The hook's own thread for pools. It flushes while the program allocates nothing, polls JAX, and
 * walks Python's objects when a site is suspect. */
#include "pools/watcher.h"

#include "core/journal.h"
#include "core/log.h"
#include "core/modules.h"
#include "core/observers.h"
#include "core/own_thread.h"
#include "core/resets.h"
#include "pools/cupy.h"
#include "pools/interpreter.h"
#include "pools/python_api.h"
#include "pools/recording.h"
#include "pools/rmm.h"
#include "pools/suspects.h"
#include "stacks/stacks.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define SHORTEST_TICK_NS (10 * MILLISECOND_NS)
#define LONGEST_TICK_NS (10000 * MILLISECOND_NS)
#define TICKS 128 /* a tick is this share of the time so far */
/* Walks and polls each get this share of the time, and walks a little to begin with. */
#define TIME_SHARE 250
#define FIRST_WALKS_NS (1500 * MILLISECOND_NS)
#define WALKS_APART_NS (100 * MILLISECOND_NS)
#define LONGEST_EXIT_NS (10000 * MILLISECOND_NS)
#define POLLED_POOL "JAX"

static struct watcher {
    lock has_begun;
    int wake_count;
    bool is_running, has_python, polls, is_walking, is_exiting;
    word start_ns, walked_ns, next_walk_ns, next_poll_ns, poll_cost_ns;
} watcher;

static bool may_walk(word now) {
    return watcher.has_python && LOAD(has_suspects) &&
           (LOAD(watcher.is_exiting) || now >= watcher.next_walk_ns) &&
           watcher.walked_ns < FIRST_WALKS_NS + ((now - watcher.start_ns) / TIME_SHARE);
}

static word processor_ns(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return ((word)used.tv_sec * 1000000000U) + used.tv_nsec;
}

static void before_python_exits(void);

static bool run_task(const char *task) {
    if (LOAD(was_attached))
        open_running_interpreter(before_python_exits);
    return run_inside(task);
}

static void flush_if_recording(bool is_exact) {
    if (enter_pools()) {
        flush_pools(is_exact);
        leave_pools();
    }
}

static void walk(void) {
    word before_ns = processor_ns();
    STORE(watcher.is_walking, true);
    if (!run_task("keepers"))
        STORE(has_suspects, false);
    watcher.walked_ns += processor_ns() - before_ns;
    watcher.next_walk_ns = now_ns() + WALKS_APART_NS;
    STORE(watcher.is_walking, false);
}

static void poll_arrays(word now) {
    word before_ns = processor_ns();
    if (!run_task("jax_arrays") && !LOAD(watcher.is_exiting) && enter_pools()) {
        STORE(watcher.polls, false);
        struct pool *pool;
        for (unsigned index = 0; (pool = pool_at(index)); index++)
            if (!strcmp(pool->name, POLLED_POOL))
                abandon_pool(pool, "its arrays could not be listed");
        leave_pools();
    }
    word cost_ns = processor_ns() - before_ns;
    /* The collector may have run in one poll, which says nothing about the next. */
    word usual_ns = cost_ns < watcher.poll_cost_ns ? cost_ns : watcher.poll_cost_ns;
    watcher.poll_cost_ns = cost_ns;
    /* A short loop must be seen in enough steps to judge, so the first polls may cost more. */
    word share = now - watcher.start_ns < 10 * FIRST_WALKS_NS ? TIME_SHARE / 10 : TIME_SHARE;
    watcher.next_poll_ns = now + (usual_ns * share);
}

static void sleep_for_tick(int wake_count, word now) {
    word tick_ns = (now - watcher.start_ns) / TICKS;
    tick_ns = tick_ns < SHORTEST_TICK_NS ? SHORTEST_TICK_NS : tick_ns;
    tick_ns = tick_ns > LONGEST_TICK_NS ? LONGEST_TICK_NS : tick_ns;
    struct timespec most = {(time_t)(tick_ns / 1000000000), (long)(tick_ns % 1000000000)};
    syscall(SYS_futex, &watcher.wake_count, FUTEX_WAIT_PRIVATE, wake_count, &most);
}

static bool is_recording(void) {
    if (!enter_pools())
        return false;
    leave_pools();
    /* JAX's first poll may come before there is a journal. */
    return journal_is_writable() || !pool_at(0);
}

static void *keep_watching(void *unused) {
    prctl(PR_SET_NAME, "gpuleak");
    for (uint32_t seen_period = 0; is_recording();) {
        int wake_count = LOAD(watcher.wake_count);
        word now = now_ns();
        if (LOAD(watcher.polls) && now >= watcher.next_poll_ns)
            poll_arrays(now);
        /* While blocks come quickly they cause flushes enough. */
        if (LOAD(period) == seen_period)
            flush_if_recording(false);
        seen_period = LOAD(period);
        if (may_walk(now))
            walk();
        sleep_for_tick(wake_count, now);
    }
    STORE(watcher.is_running, false);
    if (LOAD(was_attached))
        drop_lock(&watcher.has_begun);
    return unused;
}

void wake_watcher(void) {
    __atomic_add_fetch(&watcher.wake_count, 1, __ATOMIC_RELEASE);
    syscall(SYS_futex, &watcher.wake_count, FUTEX_WAKE_PRIVATE, 1);
}

/* Not before the first block: a program may count on having one thread until it uses the GPU. */
static void start_or_wake(void) {
    if (!LOAD(watcher.has_begun) && try_lock(&watcher.has_begun)) {
        watcher.start_ns = now_ns();
        watcher.walked_ns = 0;
        STORE(watcher.is_running, true);
        if (!start_own_thread(keep_watching)) {
            STORE(watcher.is_running, false);
            log_line("no thread could be started, so no Python object will be named");
        }
    } else if (LOAD(has_suspects)) {
        wake_watcher();
    }
}

/* Modules' variables are still there, and so are the frames of an error that ended the program. */
static void before_python_exits(void) {
    STORE(watcher.is_exiting, true);
    flush_if_recording(true);
    wake_watcher();
    word deadline_ns = now_ns() + LONGEST_EXIT_NS;
    while (LOAD(watcher.is_running) && (may_walk(now_ns()) || LOAD(watcher.is_walking)) &&
           now_ns() < deadline_ns)
        pause_ns(MILLISECOND_NS);
}

static bool is_among(const char *name, const char *first, const char *second) {
    return !strcmp(name, first) || !strcmp(name, second);
}

static void on_import(const char *name, word caller) {
    static bool awaits_cupy;
    bool is_jax = is_among(name, "_jax", "xla_extension");
    bool is_rmm = is_among(name, "_memory_resource", "device_buffer");
    bool is_framework = is_jax || is_rmm || is_among(name, "_C", "memory");
    if (!sees_pools() || !(is_framework || awaits_cupy))
        return;
    int saved_errno = errno;
    notice_interpreter_at(caller);
    if (holds_main_interpreter()) {
        open_interpreter(before_python_exits);
        watcher.has_python = true;
        follow_driver_blocks();
        if (is_rmm)
            follow_rmm();
        static bool has_cupy;
        has_cupy = has_cupy || (awaits_cupy && follow_cupy());
        awaits_cupy = !has_cupy && (awaits_cupy || !strcmp(name, "memory"));
        if (is_jax)
            STORE(watcher.polls, true);
        /* There JAX computes on the processor, and makes no call that would start the thread. */
        if (is_jax && getenv("GPULEAK_SIMULATED_MACHINE"))
            start_or_wake();
    }
    errno = saved_errno;
}

void watch_running_python(void) {
    struct module module;
    bool has_jax =
        find_module_named("_jax.", &module) || find_module_named("xla_extension.", &module);
    if (!has_jax && !find_module_named("libtorch_python.", &module) &&
        !find_module_named("device_buffer.", &module))
        return;
    notice_interpreter_at((word)find_symbol("", "Py_GetVersion"));
    if (!find_python_functions())
        return;
    watcher.has_python = true;
    follow_driver_blocks();
    STORE(watcher.polls, has_jax);
    if (has_jax)
        start_or_wake();
}

static void begin_observing(void) {
    want_pools(getenv("GPULEAK_JOURNALS") && !getenv("GPULEAK_NO_POOLS"));
    import_observer = on_import;
    flush_observer = start_or_wake;
    follow_rmm();
}
RESET_AT_LOAD(begin_observing);

/* JAX does not survive a fork. */
static void forget_watcher(void) { watcher = (struct watcher){.has_python = watcher.has_python}; }
RESET_AFTER_FORK(forget_watcher);
