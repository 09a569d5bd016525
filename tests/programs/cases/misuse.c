/* Makes the wrong call that the first argument names. */
#include "virtual.h"

static bool healthy;
static const char *mode;

static bool is(const char *name) { return !strcmp(mode, name); }

static void import(int link) {
    CUipcMemHandle handle;
    CUdeviceptr mapping;
    while (RECEIVE(link, handle)) {
        if (!cuIpcOpenMemHandle_v2(&mapping, handle, 1)) { /* open */
            CHECK(cuIpcCloseMemHandle(mapping));           /* first close */
            if (is("second-close") && !healthy)
                cuIpcCloseMemHandle(mapping); /* second close */
        }
        tell(link);
    }
}

static void share(int link) {
    CUdeviceptr buffer;
    CUipcMemHandle handle;
    CHECK(cuMemAlloc_v2(&buffer, 4 * MIB));
    CHECK(cuIpcGetMemHandle(&handle, buffer));
    bool is_late = is("late-open") && !healthy;
    if (is_late)
        CHECK(cuMemFree_v2(buffer)); /* early free */
    SEND(link, handle);
    await(link);
    if (!is_late)
        CHECK(cuMemFree_v2(buffer));
}

static void export_other_memory(void) {
    CUdeviceptr buffer;
    CUipcMemHandle exported;
    handle_t handle;
    if (healthy) {
        CHECK(cuMemAlloc_v2(&buffer, 4 * MIB));
    } else if (is("managed-export")) {
        CHECK(cuMemAllocManaged(&buffer, 4 * MIB, 1)); /* managed */
    } else if (is("pool-export")) {
        CHECK(cuMemAllocAsync(&buffer, 4 * MIB, NULL)); /* pool */
    } else {
        CHECK(cuMemAddressReserve(&buffer, 4 * MIB, 0, 0, 0));
        CHECK(cuMemCreate(&handle, 4 * MIB, &shareable, 0));
        CHECK(cuMemMap(buffer, 4 * MIB, 0, handle, 0)); /* virtual */
    }
    cuIpcGetMemHandle(&exported, buffer); /* export */
}

static void unmap_twice(void) {
    CUdeviceptr range;
    handle_t handle;
    CHECK(cuMemAddressReserve(&range, 4 * MIB, 0, 0, 0));
    CHECK(cuMemCreate(&handle, 4 * MIB, &shareable, 0));
    CHECK(cuMemMap(range, 4 * MIB, 0, handle, 0));
    CHECK(cuMemUnmap(range, 4 * MIB)); /* first unmap */
    if (!healthy)
        cuMemUnmap(range, 4 * MIB); /* second unmap */
}

static void release_inside(void) {
    size_t offset = healthy ? 0 : 4096;
    EACH_ROUND {
        CUdeviceptr buffer;
        if (is("inner-free")) {
            CHECK(cuMemAlloc_v2(&buffer, 4 * MIB)); /* allocate */
            cuMemFree_v2(buffer + offset);          /* inner free */
        } else {
            char *pages = aligned_alloc(4096, MIB);
            CHECK(cuMemHostRegister_v2(pages, MIB, 0)); /* register */
            cuMemHostUnregister(pages + offset);        /* unregister */
        }
    }
}

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    mode = argv[1];
    healthy = is_healthy(argc, argv);
    struct peer peer = start_peer(import);
    if (is("second-close") || is("late-open"))
        share(peer.link);
    else if (is("second-unmap"))
        unmap_twice();
    else if (is("inner-free") || is("wrong-unregister"))
        release_inside();
    else
        export_other_memory();
    return finish(peer);
}
