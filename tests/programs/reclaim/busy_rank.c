/* Rank 1 receives from buffers that rank 0 then frees. Meanwhile its kernel spins until rank 0 has
 * finished, or with "capturing" it captures a graph. Prints how much the device grew, in MiB. */
#include "reclaim/waiting_kernel.h"

#include <mpi.h>

#define BUFFERS 16
#define BUFFER_BYTES (16 * MIB)

static void send_all(void) {
    /* At addresses of their own, or the library itself would close one, and wait for the kernel. */
    CUdeviceptr buffers[BUFFERS];
    for (int index = 0; index < BUFFERS; index++)
        CHECK(cuMemAlloc_v2(&buffers[index], BUFFER_BYTES));
    for (int index = 0; index < BUFFERS; index++, pause_ms(10)) {
        MPI_Ssend((void *)buffers[index], BUFFER_BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        /* Both ways, since UCX maps the receiver's buffer and smcuda the sender's. */
        MPI_Recv((void *)buffers[index], BUFFER_BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        CHECK(cuMemFree_v2(buffers[index]));
        if (index == BUFFERS / 2)
            ask_too_much();
    }
}

static void receive_all(CUdeviceptr buffer, bool captures) {
    CUgraph graph;
    if (captures)
        CHECK(cuStreamBeginCapture_v2(streams[0], CU_STREAM_CAPTURE_MODE_RELAXED));
    launch_until(1, streams[0]);
    for (int index = 0; index < BUFFERS; index++) {
        MPI_Recv((void *)buffer, BUFFER_BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Ssend((void *)buffer, BUFFER_BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        launch_until(0, streams[1]);
    }
    __atomic_store_n(word, 1, __ATOMIC_RELEASE);
    CHECK(captures && cuStreamEndCapture(streams[0], &graph));
}

int main(int argc, char **argv) {
    int rank;
    CUdeviceptr buffer;
    alarm(40);
    start_device(0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    prepare_kernel();
    /* The first message sets the transport up, which may wait for the device. */
    CHECK(cuMemAlloc_v2(&buffer, BUFFER_BYTES));
    MPI_Bcast((void *)buffer, BUFFER_BYTES, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    long before = used_mib();
    if (rank == 0)
        send_all();
    else
        receive_all(buffer, argc > 1 && !strcmp(argv[1], "capturing"));
    MPI_Barrier(MPI_COMM_WORLD);
    pause_ms(300);
    if (rank == 0)
        printf("growth_mib %ld\n", used_mib() - before);
    return MPI_Finalize();
}
