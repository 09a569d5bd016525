/* What this folder's rows refer to. */
#pragma once

#include "core/calls.h"

static const struct library library_mpi = {
    .name = "mpi", .file_prefix = "libmpi", .not_supported = -1};
