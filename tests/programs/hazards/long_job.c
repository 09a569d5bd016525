/* An owner and a holder that share buffers until the file "stop" exists, through pointers that
 * were looked up once. Arguments: how many mappings the holder keeps, and the pause in ms. */
#include "case.h"

/* As a port has renamed it. */
#define NAME_OF(function) TEXT(function)
#define TEXT(word) #word

static __typeof__(cuMemAlloc_v2) *allocate;
static __typeof__(cuMemFree_v2) *release;
static int capacity;

static void hold(int link) { cache_mappings(link, capacity); }

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    allocate = dlsym(driver, NAME_OF(cuMemAlloc_v2));
    release = dlsym(driver, NAME_OF(cuMemFree_v2));
    capacity = (int)strtol(argv[1], NULL, 10);
    struct peer holder = start_peer(hold);
    CUdeviceptr lasting = share_new_buffer(holder.link, 30 * MIB);
    for (int round = 0; round < 1500 && access("stop", F_OK); round++) {
        CUdeviceptr buffer;
        CUipcMemHandle handle;
        CHECK(allocate(&buffer, (2 + (2 * (round % 2))) * MIB));
        CHECK(cuIpcGetMemHandle(&handle, buffer));
        SEND(holder.link, handle);
        await(holder.link);
        CHECK(release(buffer)); /* free */
        if (round == 9) {
            printf("%d\n", holder.pid);
            fflush(stdout);
        }
        pause_ms((int)strtol(argv[2], NULL, 10));
    }
    int status = finish(holder);
    CHECK(release(lasting));
    puts("done");
    return status;
}
