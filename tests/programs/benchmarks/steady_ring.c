/* steady_ring ROUNDS: a healthy ring that sends from the same two buffers as fast as it can. */
#include <cuda_runtime.h>
#include <mpi.h>
#include <stdlib.h>

#define MESSAGE_BYTES (256 << 10)
#define WARM_UP_ROUNDS 100

int end_round(unsigned pause_us);

int main(int argc, char **argv) {
    int rank, ranks;
    void *out, *in;
    if (argc < 2 || cudaMalloc(&out, MESSAGE_BYTES) || cudaMalloc(&in, MESSAGE_BYTES))
        return 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (long round = -WARM_UP_ROUNDS, rounds = atol(argv[1]); round < rounds; round++) {
        MPI_Sendrecv(out, MESSAGE_BYTES, MPI_BYTE, (rank + 1) % ranks, 0, in, MESSAGE_BYTES,
                     MPI_BYTE, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (round >= 0)
            end_round(0);
    }
    MPI_Finalize();
    return cudaFree(out) || cudaFree(in);
}
