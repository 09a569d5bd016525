#include "core/calls.h"

#include "core/lookup.h"
#include "core/marks.h"
#include "core/symbols.h"
#include "cuda/driver.h"
#include "cuda/pools.h"
#include "cuda/shared_handles.h"
#include "network/registrations.h"

#include <errno.h>

const struct library library_cuda = {"cuda", "libcuda.so", CUDA_ERROR_NOT_SUPPORTED};
static const struct library library_cufile = {"cufile", "libcufile", 5001};
static const struct library library_cxi = {"cxi", "libcxi", -ENOSYS};
static const struct library library_gdrcopy = {"gdrcopy", "libgdrapi", ENOSYS};
static const struct library library_gpuleak = {"gpuleak", "libgpuleak", 0};
static const struct library library_libc = {"libc", "libc.so", -1};
static const struct library library_libfabric = {"libfabric", "libfabric", -ENOSYS};
static const struct library library_mlx5 = {"mlx5", "libmlx5", EOPNOTSUPP};
static const struct library library_mpi = {"mpi", "libmpi", -1};
static const struct library library_nccl = {"nccl", "libnccl", 2};
static const struct library library_ucx = {"ucx", "libucp", -22};
static const struct library library_verbs = {"verbs", "libibverbs", EOPNOTSUPP};

const struct call calls[ROW_COUNT] = {
#define CALL(name_, from, kind_, action_, ...)                                                     \
    {.name = #name_,                                                                               \
     .library = &library_##from,                                                                   \
     .kind = #kind_,                                                                               \
     .action_name = #action_,                                                                      \
     .action = ACTION_##action_,                                                                   \
     __VA_ARGS__},
#define UNEXPORTED(...) CALL(__VA_ARGS__, .is_unexported = true)
#include "core/calls.def"
#undef CALL
};

int find_row(const char *name) {
    for (int row = 0; row < ROW_COUNT; row++)
        if (!calls[row].is_unexported && same_text(calls[row].name, name))
            return row;
    return -1;
}
