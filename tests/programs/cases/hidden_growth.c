/* Memory grows where the hook cannot see: in this process, or with "neighbour" in another.
 * A "late-neighbour" comes only as this one ends. */
#include "case.h"

static void grow(bool healthy) {
    __typeof__(cuMemAlloc_v2) *allocate = untraced_function("cuMemAlloc_v2");
    for (int round = 0; round < ROUNDS; round++, pause_ms(20)) {
        CUdeviceptr buffer;
        CHECK(cuMemAlloc_v2(&buffer, 2 * MIB));
        CHECK(cuMemFree_v2(buffer));
        if (!healthy || !round)
            CHECK(allocate(&buffer, 8 * MIB));
    }
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "neighbour")) {
        int link = start_outsider(argv[0], "noise");
        await(link);
        start_gpu();
        tell(link);
        work();
        await(link);
        work();
        return 0;
    }
    if (argc > 1 && !strcmp(argv[1], "late-neighbour")) {
        int link = start_outsider(argv[0], "late");
        start_gpu();
        work();
        work();
        tell(link);
        await(link);
        pause_ms(30);
        return 0;
    }
    if (argc > 1 && !strcmp(argv[1], "late")) {
        CUdeviceptr buffer;
        await(0);
        start_device(0);
        CHECK(cuMemAlloc_v2(&buffer, 256 * MIB));
        tell(0);
        /* It outlasts the job's last reading, without keeping the job's output open. */
        close(1), close(2), pause_ms(3000);
        return 0;
    }
    bool is_noise = argc > 1 && !strcmp(argv[1], "noise");
    start_gpu();
    if (is_noise)
        tell(0), await(0);
    grow(is_healthy(argc, argv));
    char nothing;
    if (is_noise)
        tell(0), (void)RECEIVE(0, nothing);
    return 0;
}
