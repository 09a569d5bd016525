/* Makes one thing each round and never destroys it. The first argument says what. */
#include "case.h"

static const char empty_module[] = ".version 7.0\n.target sm_70\n.address_size 64\n"
                                   ".visible .entry nothing() { ret; }\n";

#define MAKE(name, create, destroy)                                                                \
    if (!strcmp(argv[1], name)) {                                                                  \
        CHECK(create);                                                                             \
        if (is_healthy(argc, argv))                                                                \
            CHECK(destroy);                                                                        \
    }

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    const CUDA_ARRAY_DESCRIPTOR floats = {1024, 1024, 0x20, 1};
    /* Linear memory of one float channel, then the defaults for sampling. */
    uint64_t resource[18] = {2, 0, 0x20 | (uint64_t)1 << 32, MIB};
    const uint64_t sampling[13] = {0};
    CUstream stream;
    CUevent event;
    CUmodule module;
    CUarray array;
    CUtexObject texture;
    CUdeviceptr buffer;
    void *pages;
    void *object;
    void *processors = NULL;
    uint64_t whole_device[64] = {0};
    start_device(0);
    CHECK(cuMemAlloc_v2(&resource[1], MIB));
    if (!strncmp(argv[1], "green", 5))
        CHECK(cuDeviceGetDevResource(0, whole_device, 1) ||
              cuDevResourceGenerateDesc(&processors, whole_device, 1));
    void *green = NULL;
    if (!strcmp(argv[1], "green-stream"))
        CHECK(cuGreenCtxCreate(&green, processors, 0, 1));
    pause_ms(30);
    EACH_ROUND {
        MAKE("stream", cuStreamCreate(&stream, 0), cuStreamDestroy_v2(stream))
        MAKE("event", cuEventCreate(&event, 6), cuEventDestroy_v2(event))
        MAKE("module", cuModuleLoadData(&module, empty_module), cuModuleUnload(module))
        MAKE("array", cuArrayCreate_v2(&array, &floats), cuArrayDestroy(array))
        MAKE("texture", cuTexObjectCreate(&texture, resource, sampling, NULL),
             cuTexObjectDestroy(texture))
        MAKE("green-context", cuGreenCtxCreate(&object, processors, 0, 1),
             cuGreenCtxDestroy(object))
        MAKE("green-stream", cuGreenCtxStreamCreate(&stream, green, 1, 0),
             cuStreamDestroy_v2(stream))
        MAKE("external-memory", cuImportExternalMemory(&object, resource),
             cuDestroyExternalMemory(object))
        MAKE("device", cuMemAlloc_v2(&buffer, 8 * MIB), cuMemFree_v2(buffer))
        MAKE("managed", cuMemAllocManaged(&buffer, MIB, 1), cuMemFree_v2(buffer))
        MAKE("host", cuMemHostAlloc(&pages, MIB, 0), cuMemFreeHost(pages))
        MAKE("pool", cuMemAllocAsync(&buffer, 8 * MIB, NULL), cuMemFreeAsync(buffer, NULL))
        CHECK(cuCtxSynchronize());
    }
    return 0;
}
