/* What later stages must know of CUDA. The journal passes it on to them. */
#pragma once

#include "core/calls.h"

extern const struct library library_cuda;
