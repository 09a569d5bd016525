/* What PyTorch's device and pinned allocators have in common. */
#pragma once

#include "core/entry.h"

#define PYTORCH "PyTorch"
#define PYTORCH_CUDA_DEVICE 1 /* a c10::DeviceType, which ROCm's builds use too */

/* The stack that a block is put down to. It leaves errno as it was. */
uint32_t pytorch_stack_of(struct frame caller);
