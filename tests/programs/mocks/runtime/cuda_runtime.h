/* As much of the CUDA runtime as workloads/mpi_ring.c uses, for machines without the toolkit. */
#pragma once

#include <stddef.h>

typedef int cudaError_t;

cudaError_t cudaMalloc(void **address, size_t size);
cudaError_t cudaFree(void *address);
cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes);
const char *cudaGetErrorString(cudaError_t error);
