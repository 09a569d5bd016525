/* paced_sharing RATE SECONDS: 8 ranks in a ring make RATE calls a second between them, each about a
 * new shared buffer. Every tick each leaves one mapping open. Prints the seconds that it took. */
#include "case.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#define RANKS 8
#define TICKS_A_SECOND 50
#define CALLS_A_BUFFER 5
#define MOST_BUFFERS 4096 /* of one rank in one tick */

static struct {
    pthread_barrier_t barrier;
    CUipcMemHandle handles[RANKS][MOST_BUFFERS];
} *shared;

static void exchange(int rank, long count) {
    static CUdeviceptr own[MOST_BUFFERS], mapped[MOST_BUFFERS];
    for (long at = 0; at < count; at++)
        CHECK(cuMemAlloc_v2(own + at, 2 * MIB) ||
              cuIpcGetMemHandle(&shared->handles[rank][at], own[at]));
    pthread_barrier_wait(&shared->barrier);
    for (long at = 0; at < count; at++)
        CHECK(cuIpcOpenMemHandle_v2(mapped + at, shared->handles[(rank + 1) % RANKS][at], 1));
    pthread_barrier_wait(&shared->barrier);
    for (long at = 0; at < count; at++)
        CHECK(cuMemFree_v2(own[at]));
    for (long at = 1; at < count; at++)
        CHECK(cuIpcCloseMemHandle(mapped[at]));
}

static void run_rank(int rank, long count, long ticks, struct timespec due) {
    start_device(0);
    while (ticks--) {
        exchange(rank, count);
        due.tv_nsec += 1000000000 / TICKS_A_SECOND;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    long count = strtol(argv[1], NULL, 10) / RANKS / TICKS_A_SECOND / CALLS_A_BUFFER;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(count <= MOST_BUFFERS && shared != MAP_FAILED);
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, RANKS);
    struct timespec began, ended;
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (int rank = 0; rank < RANKS; rank++) {
        if (!fork()) {
            run_rank(rank, count, strtol(argv[2], NULL, 10) * TICKS_A_SECOND, began);
            return 0;
        }
    }
    for (int status; wait(&status) > 0;)
        EXPECT(!status);
    clock_gettime(CLOCK_MONOTONIC, &ended);
    printf("%.2f\n", (double)(ended.tv_sec - began.tv_sec) + (ended.tv_nsec - began.tv_nsec) / 1e9);
}
