/* Takes the place of a ring's pause, and waits for its turns if benchmarks/lockstep.py runs it. */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000) + now.tv_nsec;
}

static int join_conductor(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("LOCKSTEP_SOCKET");
    if (!path)
        return -1;
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    int conductor = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (connect(conductor, (struct sockaddr *)&address, sizeof address))
        abort();
    return conductor;
}

int end_round(unsigned pause_us) {
    static int conductor;
    static int64_t rounds_left, began_ns;
    (void)pause_us;
    conductor = conductor ? conductor : join_conductor();
    if (conductor < 0 || --rounds_left > 0)
        return 0;
    int64_t span_ns[] = {began_ns, now_ns()};
    MPI_Barrier(MPI_COMM_WORLD);
    send(conductor, span_ns, sizeof span_ns, MSG_NOSIGNAL);
    if (recv(conductor, &rounds_left, sizeof rounds_left, 0) <= 0)
        conductor = -1;
    MPI_Barrier(MPI_COMM_WORLD);
    began_ns = now_ns();
    return 0;
}

/* Takes the place of the solver's rand, which it calls once in each step. */
int end_step(void) {
    end_round(0);
    return (int)random();
}
