/* Preloaded beside the hook. When a launcher has carried it to another node, the first process
 * there is started again under workflows/cluster/rank.py, which gives the node a sampler and a
 * reducer.
 *
 * It runs before every other constructor, so that nothing of the program's runs twice. Neither
 * libc nor a sanitizer is ready by then, so it makes system calls and nothing else. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* GPULEAK_JOB has hexadecimal fields, as launch/job_ticket.py writes them. */
enum { FIELD_BOOT_ID, FIELD_HOST, FIELD_PYTHON };

static const char start_rank[] =
    "import os, sys; sys.path[:] = os.fsdecode(bytes.fromhex(sys.argv[1].split(',')[3])).split(':')"
    "; import gpuleak.workflows.cluster.rank as rank; rank.main()";

static const char *after_prefix(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return *prefix ? NULL : text;
}

static const char *variable(char **environment, const char *name_and_sign) {
    const char *value = NULL;
    for (; !value && *environment; environment++)
        value = after_prefix(*environment, name_and_sign);
    return value;
}

static int digit(char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; }

static const char *read_field(const char *ticket, unsigned field, char into[PATH_MAX]) {
    for (; field && *ticket; ticket++)
        field -= *ticket == ',';
    size_t length = 0;
    for (; ticket[0] && ticket[0] != ',' && ticket[1] && length < PATH_MAX - 1; ticket += 2)
        into[length++] = (char)((digit(ticket[0]) * 16) + digit(ticket[1]));
    into[length] = 0;
    return into;
}

static bool is_on_another_node(const char *ticket, const char *journals) {
    static char boot_id[64];
    static char expected[PATH_MAX];
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/sys/kernel/random/boot_id", O_RDONLY);
    if (file >= 0) {
        syscall(SYS_read, file, boot_id, sizeof boot_id - 1);
        syscall(SYS_close, file);
        if (!after_prefix(boot_id, read_field(ticket, FIELD_BOOT_ID, expected)))
            return true;
    }
    if (journals && !syscall(SYS_faccessat, AT_FDCWD, journals, F_OK))
        return false;
    static struct utsname system;
    syscall(SYS_uname, &system);
    const char *rest = after_prefix(system.nodename, read_field(ticket, FIELD_HOST, expected));
    return !rest || *rest;
}

/* If gpuleak's Python does not work on this node, the program must still run. */
static bool runs_well(const char **command, const char **environment) {
    long child = syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L);
    if (!child) {
        long nothing = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
        for (int stream = 0; stream < 3; stream++)
            syscall(SYS_dup3, nothing, stream, 0);
        syscall(SYS_execve, command[0], command, environment);
        syscall(SYS_exit_group, 1);
    }
    int status = 1;
    return child > 0 && syscall(SYS_wait4, child, &status, 0, NULL) == child && !status;
}

__attribute__((constructor)) static void on_load(int count, char **arguments, char **environment) {
    const char *ticket = variable(environment, "GPULEAK_JOB=");
    char *journals = (char *)variable(environment, "GPULEAK_JOURNALS=");
    if (!ticket || count < 1 || !is_on_another_node(ticket, journals))
        return;
    /* The first node's folder may be shared, and is no place for this node's pids and times. */
    if (journals)
        *journals = 0;
    size_t variable_count = 0;
    while (environment[variable_count])
        variable_count++;
    const char *without_ticket[variable_count + 1];
    size_t kept = 0;
    for (size_t index = 0; index <= variable_count; index++)
        if (index == variable_count || !after_prefix(environment[index], "GPULEAK_JOB="))
            without_ticket[kept++] = environment[index];

    static char python[PATH_MAX];
    static char program[PATH_MAX];
    const char *head[] = {read_field(ticket, FIELD_PYTHON, python), "-I", "-c", start_rank, ticket};
    size_t used = sizeof head / sizeof *head;
    const char *command[used + count + 2];
    for (size_t index = 0; index < used; index++)
        command[index] = head[index];
    command[used] = NULL;
    if (syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1) <= 0 ||
        !runs_well(command, without_ticket))
        return;
    command[used++] = program;
    for (int index = 0; index <= count; index++)
        command[used++] = arguments[index];
    syscall(SYS_execve, python, command, without_ticket);
}
