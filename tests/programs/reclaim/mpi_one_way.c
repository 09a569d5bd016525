/* Rank 0 sends from fresh buffers of which only one fits. Rank 1 frees nothing, and spins in MPI.
 */
#include <cuda_runtime.h>
#include <mpi.h>

#define MESSAGE_BYTES (4 << 20)

int main(int argc, char **argv) {
    size_t free_bytes, total;
    void *buffer;
    int rank;
    cudaFree(0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    cudaMemGetInfo(&free_bytes, &total);
    if (rank == 1)
        cudaMalloc(&buffer, MESSAGE_BYTES);
    for (int round = 0; round < 5; round++) {
        if (rank == 1) {
            MPI_Recv(buffer, MESSAGE_BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else if (cudaMalloc(&buffer, free_bytes / 3 * 2)) {
            MPI_Abort(MPI_COMM_WORLD, 1);
        } else {
            MPI_Ssend(buffer, MESSAGE_BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            cudaFree(buffer);
        }
    }
    MPI_Finalize();
    return 0;
}
