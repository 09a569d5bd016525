/* Fresh device buffers through non-blocking calls and a collective, from several threads.
 *
 *   mpi_traffic [rounds=200] [threads=2] [max_mib=8]
 *
 * Every message is checked at both ends. For each tenth of the rounds, rank 0 prints the device's
 * growth, the most host memory of any rank, and the time of a round. */
#include <cuda_runtime.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(call)                                                                                \
    ((call) ? (fprintf(stderr, "%s failed\n", #call), MPI_Abort(MPI_COMM_WORLD, 1)) : 0)
#define MOST_THREADS 8

static int rank, ranks, rounds;
static size_t most_bytes;

struct worker {
    pthread_t thread;
    MPI_Comm peers;
    unsigned seed;
    long number, wrong;
};

static long stamp_of(const struct worker *worker, int from, int to) {
    return (((worker->number * ranks) + from) * ranks) + to;
}

static void stamp(char *part, size_t bytes, long value) {
    CHECK(cudaMemcpy(part, &value, sizeof value, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(part + bytes - sizeof value, &value, sizeof value, cudaMemcpyHostToDevice));
}

static int is_wrong(const char *part, size_t bytes, long value) {
    long first = 0, last = 0;
    CHECK(cudaMemcpy(&first, part, sizeof first, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpy(&last, part + bytes - sizeof last, sizeof last, cudaMemcpyDeviceToHost));
    return first != value || last != value;
}

static void exchange(struct worker *worker) {
    /* The smallest share a block. */
    size_t bytes = ((128 << 10) + (rand_r(&worker->seed) % (most_bytes / ranks))) & ~(size_t)7;
    char *out, *in;
    worker->number++;
    CHECK(cudaMalloc((void **)&out, bytes * ranks));
    CHECK(cudaMalloc((void **)&in, bytes * ranks));
    for (int peer = 0; peer < ranks; peer++)
        stamp(out + (peer * bytes), bytes, stamp_of(worker, rank, peer));
    CHECK(cudaStreamSynchronize(0));
    if (worker->number % 2) {
        MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, worker->peers);
    } else {
        MPI_Request requests[64];
        for (int peer = 0; peer < ranks; peer++) {
            size_t at = peer * bytes;
            MPI_Irecv(in + at, bytes, MPI_BYTE, peer, 0, worker->peers, &requests[peer]);
            MPI_Isend(out + at, bytes, MPI_BYTE, peer, 0, worker->peers, &requests[ranks + peer]);
        }
        MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    }
    CHECK(cudaFree(out));
    for (int peer = 0; peer < ranks; peer++)
        worker->wrong += is_wrong(in + (peer * bytes), bytes, stamp_of(worker, peer, rank));
    CHECK(cudaFree(in));
}

static void *work(void *worker) {
    CHECK(cudaFree(0));
    for (int round = 0; round < rounds / 10; round++)
        exchange((struct worker *)worker);
    return NULL;
}

static long used_mib(void) {
    size_t free_bytes, total;
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(cudaMemGetInfo(&free_bytes, &total));
    MPI_Barrier(MPI_COMM_WORLD);
    return (long)((total - free_bytes) >> 20);
}

/* Without mapped files, such as a journal's. */
static long most_host_kib(void) {
    long resident = 0, shared = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%*d %ld %ld", &resident, &shared) != 2 || fclose(file));
    long kib = (resident - shared) * (getpagesize() / 1024);
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    return kib;
}

int main(int argc, char **argv) {
    static struct worker workers[MOST_THREADS];
    int count = argc > 2 ? atoi(argv[2]) : 2, provided;
    rounds = argc > 1 ? atoi(argv[1]) : 200;
    most_bytes = (size_t)(argc > 3 ? atoi(argv[3]) : 8) << 20;
    cudaFree(0);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(provided != MPI_THREAD_MULTIPLE || count > MOST_THREADS || ranks > 32);
    for (int index = 0; index < count; index++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[index].peers);
        workers[index].seed = index;
        workers[index].number = index * 1000000000L;
        /* The transports set themselves up at the first message, and not safely beside another. */
        exchange(&workers[index]);
    }
    long start = used_mib(), wrong = 0;
    for (int tenth = 1; tenth <= 10; tenth++) {
        double began = MPI_Wtime();
        for (int index = 0; index < count; index++)
            pthread_create(&workers[index].thread, NULL, work, &workers[index]);
        for (int index = 0; index < count; index++)
            pthread_join(workers[index].thread, NULL);
        double round_ms = (MPI_Wtime() - began) * 1000 / (rounds / 10);
        long growth = used_mib() - start, host = most_host_kib();
        if (rank == 0)
            printf("growth_mib %ld host_kib %ld round_ms %.2f\n", growth, host, round_ms),
                fflush(stdout);
    }
    for (int index = 0; index < count; index++)
        wrong += workers[index].wrong;
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("wrong %ld\n", wrong);
    MPI_Finalize();
    return 0;
}
