/* Threads allocate and free while the main one forks and spawns; an exit handler adds one pair. */
#include "case.h"

#include <pthread.h>
#include <spawn.h>

#define THREADS 8

static int pairs;

static void allocate_and_free(void) {
    CUdeviceptr buffer;
    CHECK(cuMemAlloc_v2(&buffer, 2 * MIB));
    CHECK(cuMemFree_v2(buffer));
}

static void *churn(void *unused) {
    start_device(0);
    for (int pair = 0; pair < pairs; pair++)
        allocate_and_free();
    return unused;
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    pairs = (int)strtol(argv[1], NULL, 10);
    start_device(0);
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], NULL, churn, NULL));
    for (int child = 0; child < 10; child++) {
        int status;
        char *arguments[] = {"true", NULL};
        pid_t pid = fork();
        if (!pid)
            _exit(cuMemFree_v2(1) == CUDA_SUCCESS);
        EXPECT(waitpid(pid, &status, 0) == pid && !status);
        CHECK(posix_spawnp(&pid, "true", NULL, NULL, arguments, environ));
        EXPECT(waitpid(pid, &status, 0) == pid && !status);
    }
    for (int index = 0; index < THREADS; index++)
        CHECK(pthread_join(threads[index], NULL));
    return atexit(allocate_and_free);
}
