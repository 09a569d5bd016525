/* Messages from rank 0 to rank 1. */
#include "transfers.h"

#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    void *message = NULL;
    start_device(0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pause_ms(60);
    EACH_ROUND {
        message = new_message(message, rank ? -1 : round);
        if (rank)
            MPI_Recv(message, MESSAGE_BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(message, MESSAGE_BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        check_message(message, round);
        if (!rank && !is_healthy(argc, argv)) {
            CHECK(cuMemFree_v2((CUdeviceptr)message)); /* free */
            message = take_addresses(message);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
