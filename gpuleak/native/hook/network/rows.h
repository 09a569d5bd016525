/* What this folder's rows refer to. */
#pragma once

#include "core/calls.h"
#include "network/registrations.h"

#include <errno.h>

#define INVALID(result) {result, INVALID_ARGUMENT, NULL}

static const struct error errno_values[] = {INVALID(EINVAL), INVALID(ENOENT),  INVALID(EBADF),
                                            INVALID(EBUSY),  INVALID(-EINVAL), INVALID(-ENOENT),
                                            INVALID(-EBADF), INVALID(-EBUSY),  {0}};
/* CUDA_POINTER_INVALID, CUDA_POINTER_RANGE_ERROR, INVALID_VALUE, MEMORY_NOT_REGISTERED */
static const struct error cufile_errors[] = {
    INVALID(5012), INVALID(5014), INVALID(5022), INVALID(5024), {0}};
/* InvalidArgument, InvalidUsage */
static const struct error nccl_errors[] = {INVALID(4), INVALID(5), {0}};
/* INVALID_PARAM, INVALID_ADDR, NO_ELEM, BUSY */
static const struct error ucx_errors[] = {
    INVALID(-5), INVALID(-7), INVALID(-12), INVALID(-15), {0}};

#define LIBRARY(name_, file, unsupported, errors_)                                                 \
    static const struct library library_##name_ = {.name = #name_,                                 \
                                                   .file_prefix = (file),                          \
                                                   .not_supported = (unsupported),                 \
                                                   .errors = (errors_)}

LIBRARY(cufile, "libcufile", 5001, cufile_errors);
LIBRARY(cxi, "libcxi", -ENOSYS, errno_values);
LIBRARY(gdrcopy, "libgdrapi", ENOSYS, errno_values);
LIBRARY(libfabric, "libfabric", -ENOSYS, errno_values);
LIBRARY(mlx5, "libmlx5", EOPNOTSUPP, errno_values);
LIBRARY(nccl, "libnccl", 2, nccl_errors);
LIBRARY(ucx, "libucp", -22, ucx_errors);
LIBRARY(uct, "libuct", -22, ucx_errors);
LIBRARY(verbs, "libibverbs", EOPNOTSUPP, errno_values);
