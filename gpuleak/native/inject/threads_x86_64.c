#include "threads.h"

#include "core/system.h"
#include "safe_point.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#define SEARCH_NS 3000000000U
#define STOP_NS 1000000000U
#define STACK_NEEDED_BYTES (32 << 10)
#define SYSCALL_BYTES 2

/* The kernel's own results for a system call that it means to start again. */
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_FROM_BLOCK = 516 };

/* As the kernel shows it, without a stop. The frame pointer is not shown. */
static struct thread_state glance_at(const struct target *target, pid_t thread) {
    char text[256] = "";
    snprintf(text, sizeof text, "/proc/%d/task/%d/syscall", target->pid, thread);
    int file = open_file(text, O_RDONLY);
    long length = file < 0 ? 0 : read_at(file, text, sizeof text - 1, 0);
    if (file >= 0)
        close_file(file);
    text[length < 0 ? 0 : length] = 0;
    word fields[9] = {0};
    char *rest = text;
    for (size_t index = 0; index < COUNT_OF(fields); index++)
        fields[index] = strtoull(rest, &rest, 0);
    if (rest == text)
        return (struct thread_state){.call = -1};
    return (struct thread_state){
        {fields[8], fields[7], 0}, (long)fields[0], {fields[1], fields[2]}};
}

/* Returns 0 with the thread stopped, EAGAIN if it is better left alone, or another errno value. */
static int stop_thread(pid_t thread, struct user_regs_struct *registers) {
    if (ptrace(PTRACE_SEIZE, thread, NULL, NULL))
        return errno == ESRCH ? EAGAIN : errno;
    ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
    int status = 0;
    pid_t changed = 0;
    for (uint64_t end_ns = now_ns() + STOP_NS; !changed; pause_ns(20000)) {
        changed = waitpid(thread, &status, __WALL | WNOHANG);
        /* Only a stopped thread can be let go. The kernel does it when the calling thread ends. */
        if (!changed && now_ns() > end_ns)
            return ETIMEDOUT;
    }
    if (changed < 0 || !WIFSTOPPED(status))
        return EAGAIN;
    bool is_signal = status >> 16 != PTRACE_EVENT_STOP;
    if (!is_signal && WSTOPSIG(status) == SIGTRAP &&
        !ptrace(PTRACE_GETREGS, thread, NULL, registers))
        return 0;
    ptrace(PTRACE_DETACH, thread, NULL, (long)(is_signal ? WSTOPSIG(status) : 0));
    return EAGAIN;
}

/* A few calls, epoll_wait among them, fail when they are stopped although no signal came. */
static void hide_interruption(pid_t thread, struct user_regs_struct *registers) {
    long call = (long)registers->orig_rax;
    if (call >= 0 && (long)registers->rax == -EINTR && call != SYS_close && call != SYS_ioctl) {
        registers->rax = -RESTART_UNLESS_HANDLED;
        ptrace(PTRACE_SETREGS, thread, NULL, registers);
    }
}

/* The last step is the only one that the thread can notice, and it is a single call. */
static bool divert(const struct target *target, pid_t thread, struct user_regs_struct registers,
                   word loader, const struct request *request) {
    const struct region *stack = region_at(target, registers.rsp);
    if (!stack ||
        (registers.rsp - stack->start < STACK_NEEDED_BYTES && strcmp(stack->path, "[stack]") != 0))
        return false;
    long reason = (long)registers.orig_rax < 0 ? 0 : -(long)registers.rax;
    if ((reason >= RESTART_FIRST && reason <= RESTART_UNLESS_HANDLED) ||
        reason == RESTART_FROM_BLOCK) {
        registers.rax = reason == RESTART_FROM_BLOCK ? SYS_restart_syscall : registers.orig_rax;
        registers.rip -= SYSCALL_BYTES;
    }
    word resume = registers.rip;
    registers.rsp -= RED_ZONE_BYTES + sizeof *request + sizeof resume;
    registers.rip = loader;
    registers.orig_rax = -1;
    return write_target(target, registers.rsp, &resume, sizeof resume) &&
           write_target(target, registers.rsp + sizeof resume, request, sizeof *request) &&
           !ptrace(PTRACE_SETREGS, thread, NULL, &registers);
}

static int try_thread(struct target *target, pid_t thread, word loader,
                      const struct request *request) {
    /* The first look comes after the thread is let go, because it reads unwind tables from disk.
     * The stack is changing by then, so only the second look, during the stop, decides. */
    for (int look = 0; look < 2; look++) {
        struct user_regs_struct now = {0};
        int failure = stop_thread(thread, &now);
        if (failure)
            return failure;
        hide_interruption(thread, &now);
        struct thread_state state = {
            {now.rip, now.rsp, now.rbp}, (long)now.orig_rax, {now.rdi, now.rsi}};
        state.call = state.call < 0 ? -1 : state.call;
        bool is_done = look && is_at_safe_point(target, &state) &&
                       divert(target, thread, now, loader, request);
        ptrace(PTRACE_DETACH, thread, NULL, NULL);
        if (is_done)
            return 0;
        if (!look)
            is_at_safe_point(target, &state);
    }
    return EAGAIN;
}

static int try_threads(struct target *target, enum wait_kind wanted, word loader,
                       const struct request *request) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", target->pid);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, versionsort);
    int outcome = count < 0 ? ESRCH : EAGAIN;
    /* The newest first: the first thread is the one most likely to be doing the job's work. */
    while (count-- > 0) {
        pid_t thread = (pid_t)strtol(entries[count]->d_name, NULL, 10);
        if (thread && outcome == EAGAIN) {
            struct thread_state state = glance_at(target, thread);
            if (classify_wait(target, &state) == wanted)
                outcome = try_thread(target, thread, loader, request);
        }
        free(entries[count]);
    }
    free((void *)entries);
    return outcome;
}

int run_loader(struct target *target, word loader, const struct request *request) {
    uint64_t start_ns = now_ns();
    for (uint64_t spent_ns = 0; spent_ns < SEARCH_NS; spent_ns = now_ns() - start_ns) {
        for (enum wait_kind kind = WAITS_FOR_EVENTS; kind <= RUNS; kind++) {
            int outcome = try_threads(target, kind, loader, request);
            if (outcome != EAGAIN)
                return outcome;
        }
        pause_ns(1000000 + (spent_ns / 100));
    }
    return NO_SAFE_THREAD;
}
