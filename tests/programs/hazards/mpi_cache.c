/* A ring over real MPI whose ranks keep each other's buffers mapped until MPI_Finalize. */
#include "case.h"

#include <mpi.h>

static CUdeviceptr mappings[ROUNDS];
static int mapping_count;

static int close_all(MPI_Comm communicator, int key, void *value, void *extra) {
    (void)communicator, (void)key, (void)value, (void)extra;
    while (mapping_count)
        CHECK(cuIpcCloseMemHandle(mappings[--mapping_count]));
    return MPI_SUCCESS;
}

__attribute__((noinline)) static void exchange(int rank, int ranks, bool healthy) {
    CUdeviceptr buffer;
    CUipcMemHandle handle;
    CHECK(cuMemAlloc_v2(&buffer, 8 * MIB));
    CHECK(cuIpcGetMemHandle(&handle, buffer));
#ifdef IN_PAIRS /* memory cannot be shared between nodes */
    int next = (rank ^ 1) % ranks, previous = next;
#else
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
#endif
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, next, 0, previous, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    CHECK(cuIpcOpenMemHandle_v2(&mappings[mapping_count++], handle, 1));
    if (healthy)
        close_all(MPI_COMM_WORLD, 0, NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(cuMemFree_v2(buffer)); /* free */
}

int main(int argc, char **argv) {
    int rank;
    int ranks;
    int key;
    start_device(0);
    /* Fortran's bindings call the PMPI_ names. */
    (argc > 1 && !strcmp(argv[1], "profiling-names") ? PMPI_Init : MPI_Init)(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, close_all, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    pause_ms(30);
    EACH_ROUND { exchange(rank, ranks, is_healthy(argc, argv)); }
    MPI_Barrier(MPI_COMM_WORLD);
    return (argc > 1 && !strcmp(argv[1], "profiling-names") ? PMPI_Finalize : MPI_Finalize)();
}
