/* Takes the place of the ring's pause, and writes rank 0's time to the file "times". */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

int note_round(unsigned pause_us) {
    static FILE *times;
    struct timespec now;
    int rank;
    (void)pause_us;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!rank && (times || (times = fopen("times", "w"))) && !clock_gettime(CLOCK_MONOTONIC, &now))
        fprintf(times, "%ld.%09ld\n", now.tv_sec, now.tv_nsec);
    return 0;
}
