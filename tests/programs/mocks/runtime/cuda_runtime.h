/* As much of the CUDA runtime as the MPI programs use, for machines without the toolkit. */
#pragma once

#include <stddef.h>

typedef int cudaError_t;

enum { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost };

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int direction);
cudaError_t cudaDeviceSynchronize(void);
cudaError_t cudaStreamSynchronize(void *stream);
cudaError_t cudaMalloc(void **address, size_t size);
cudaError_t cudaFree(void *address);
cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes);
const char *cudaGetErrorString(cudaError_t error);
