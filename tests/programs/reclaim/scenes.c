/* An owner and a holder whose transport caches mappings. The first argument names the scene, and
 * each checks what it must be able to rely on. It prints how much the device grew, in MiB. */
#include "reclaim/waiting_kernel.h"

#include <pthread.h>
#include <sys/mman.h>
#include <time.h>

CUresult transport_open(CUdeviceptr *address, CUipcMemHandle handle);
CUresult transport_close(CUdeviceptr address);
signed char ucp_rkey_ptr(void *key, uint64_t offset, void **pointer);

#define BUFFER_BYTES (16 * MIB)

static const char *scene;
static CUdeviceptr cache[4096];
static int cached;
static bool is_over;

static bool is(const char *name) { return !strcmp(scene, name); }

static bool is_mapped(CUdeviceptr address) { return !cuMemGetAddressRange_v2(NULL, NULL, address); }

static void *keep_capturing(void *unused) {
    start_device(0);
    while (!__atomic_load_n(&is_over, __ATOMIC_ACQUIRE)) {
        CUgraph graph;
        CHECK(cuStreamBeginCapture_v2(streams[0], 0));
        launch_until(0, streams[0]);
        pause_ms(70);
        CHECK(cuStreamEndCapture(streams[0], &graph) || cuGraphDestroy(graph));
        pause_ms(15);
    }
    return unused;
}

static void *keep_launching(void *unused) {
    start_device(0);
    for (uint32_t turn = 1; !__atomic_load_n(&is_over, __ATOMIC_ACQUIRE); turn++) {
        /* The kernel ends only after a second launch, which a close in between would hold up. */
        launch_until(turn, streams[0]);
        launch_until(0, streams[1]);
        __atomic_store_n(word, turn, __ATOMIC_RELEASE);
        CHECK(cuStreamSynchronize(streams[0]) || cuStreamSynchronize(streams[1]));
        usleep(300);
    }
    return unused;
}

static void open_one(CUipcMemHandle handle) {
    CUdeviceptr *address = &cache[cached++];
    CHECK(is("own-mapping") ? cuIpcOpenMemHandle_v2(address, handle, 1)
                            : transport_open(address, handle));
    EXPECT(is_mapped(*address));
    void *pointer;
    if (is("handed-out"))
        CHECK(ucp_rkey_ptr((void *)*address, 4096, &pointer));
    if (is("spinning"))
        launch_until(0, streams[1]);
    if (is("waits") || is("launching"))
        CHECK(is("waits") ? cuCtxSynchronize() : cuStreamSynchronize(streams[1]));
}

static void hold(int link) {
    pthread_t thread;
    void *(*beside)(void *) = is("capturing")   ? keep_capturing
                              : is("launching") ? keep_launching
                                                : NULL;
    alarm(40);
    prepare_kernel();
    if (is("spinning"))
        launch_until(1, streams[0]);
    CHECK(beside && pthread_create(&thread, NULL, beside, NULL));
    tell(link);
    for (CUipcMemHandle handle;
         RECEIVE(link, handle) && memcmp(&handle, &(CUipcMemHandle){0}, sizeof handle); tell(link))
        open_one(handle);
    __atomic_store_n(&is_over, true, __ATOMIC_RELEASE);
    CHECK(beside && pthread_join(thread, NULL));
    __atomic_store_n(word, UINT32_MAX, __ATOMIC_RELEASE);
    pause_ms(is("spinning") || beside ? 300 : 0);
    tell(link);
    await(link);
    for (int index = 0; index < cached; index++) {
        EXPECT(is_mapped(cache[index]) || !(is("own-mapping") || is("handed-out")));
        CHECK(is("own-mapping") ? cuIpcCloseMemHandle(cache[index])
                                : transport_close(cache[index]));
    }
    EXPECT(transport_close(cache[0]) == CUDA_ERROR_INVALID_VALUE);
}

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    scene = argv[1];
    alarm(40);
    struct peer holder = start_peer(hold);
    await(holder.link);
    long before = used_mib();
    size_t free_bytes, total;
    CHECK(cuMemGetInfo_v2(&free_bytes, &total));
    if (is("full")) {
        /* Each allocation needs the last one's memory, which an idle holder has. */
        for (int round = 0; round < 5; round++)
            CHECK(cuMemFree_v2(share_new_buffer(holder.link, free_bytes / 3 * 2)));
    } else {
        EACH_ROUND {
            CHECK(cuMemFree_v2(share_new_buffer(holder.link, BUFFER_BYTES))); /* free */
            if (round % 15 == 14 && (is("spinning") || is("capturing") || is("launching")))
                ask_too_much();
        }
    }
    pause_ms(200);
    SEND(holder.link, (CUipcMemHandle){0});
    await(holder.link);
    printf("%ld\n", used_mib() - before);
    tell(holder.link);
    return finish(holder);
}
