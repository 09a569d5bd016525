/* Captures an allocation, launches and destroys the graph, and never frees the memory.
 * The twin frees it in turn inside the graph and after it, or never launches. */
#include "case.h"

int main(int argc, char **argv) {
    CUstream stream;
    start_device(0);
    CHECK(cuStreamCreate(&stream, 1));
    pause_ms(30);
    EACH_ROUND {
        int twin = is_healthy(argc, argv) ? 1 + (round % 3) : 0;
        CUdeviceptr buffer;
        CUgraph graph;
        CUgraphExec executable;
        CHECK(cuStreamBeginCapture_v2(stream, 0));
        CHECK(cuMemAllocAsync(&buffer, 8 * MIB, stream)); /* allocate */
        if (twin == 1)
            CHECK(cuMemFreeAsync(buffer, stream));
        CHECK(cuStreamEndCapture(stream, &graph));
        CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
        if (twin != 2)
            CHECK(cuGraphLaunch(executable, stream));
        if (twin == 3)
            CHECK(cuMemFreeAsync(buffer, stream));
        CHECK(cuStreamSynchronize(stream));
        CHECK(cuGraphExecDestroy(executable));
        CHECK(cuGraphDestroy(graph));
    }
    return 0;
}
