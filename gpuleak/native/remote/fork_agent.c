/* gpuleak-fork-agent TICKET PRELOAD LIBRARY_PATH PROGRAM ARGUMENT...
 *
 * Open MPI passes no LD_PRELOAD to other nodes, but starts each rank through an agent that one may
 * name. A shell would drop exported functions, and `env` the user's own LD_PRELOAD. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void prepend(const char *name, const char *value) {
    const char *before = getenv(name);
    char *joined = NULL;
    if (strcmp(value, "-") != 0 && !(before && strstr(before, value)) &&
        asprintf(&joined, "%s%s%s", value, before ? ":" : "", before ? before : "") > 0)
        setenv(name, joined, 1);
    free(joined);
}

static void start_rank(int count, char **arguments, char **environment) {
    if (count < 5)
        _exit(2);
    environ = environment;
    if (!getenv("GPULEAK_JOURNALS"))
        setenv("GPULEAK_JOB", arguments[1], 1);
    prepend("LD_PRELOAD", arguments[2]);
    prepend("LD_LIBRARY_PATH", arguments[3]);
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    execvp(arguments[4], arguments + 4);
    /* mpirun also looks in the working folder. */
    execv(arguments[4], arguments + 4);
    perror(arguments[4]);
    _exit(127);
}

/* The loader calls this. A main would tie the program to the glibc that it was built with. */
__attribute__((section(".preinit_array"), used)) static void (*const start)(int, char **,
                                                                            char **) = start_rank;

/* NOLINTNEXTLINE(misc-use-internal-linkage) */
void _start(void) { _exit(2); }
