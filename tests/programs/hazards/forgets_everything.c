/* Clears its environment before its first traced call, then forks in threads and uses vfork. */
#include "case.h"

#include <pthread.h>

static void allocate_and_free(void) {
    CUdeviceptr buffer;
    CHECK(cuMemAlloc_v2(&buffer, 2 * MIB));
    CHECK(cuMemFree_v2(buffer));
}

static void *fork_often(void *unused) {
    start_device(0);
    for (int round = 0; round < 10; round++) {
        int status;
        allocate_and_free();
        pid_t child = round % 2 ? fork() : vfork();
        if (!child)
            _exit(round % 2 ? cuMemFree_v2(1) == CUDA_SUCCESS : close(1));
        EXPECT(waitpid(child, &status, 0) == child && !status);
    }
    return unused;
}

int main(void) {
    pthread_t threads[3];
    CHECK(cuInit(0));
    CHECK(clearenv());
    for (int index = 0; index < 3; index++)
        CHECK(pthread_create(&threads[index], NULL, fork_often, NULL));
    for (int index = 0; index < 3; index++)
        CHECK(pthread_join(threads[index], NULL));
    puts("done");
}
