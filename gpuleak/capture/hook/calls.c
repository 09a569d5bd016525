#include "calls.h"

#include "driver.h"
#include "lookup.h"
#include "symbols.h"

const struct library library_cuda = {"cuda", "libcuda.so", CUDA_ERROR_NOT_SUPPORTED};
static const struct library library_mpi = {"mpi", "libmpi", -1};

const struct call calls[ROW_COUNT] = {
#define CALL(name_, from, kind_, action_, ...)                                                 \
    {.name = #name_,                                                                               \
     .library = &library_##from,                                                               \
     .kind = #kind_,                                                                               \
     .action_name = #action_,                                                                      \
     .action = ACTION_##action_,                                                                   \
     __VA_ARGS__},
#include "calls.def"
#undef CALL
};

int find_row(const char *name) {
    for (int row = 0; row < ROW_COUNT; row++)
        if (same_text(calls[row].name, name))
            return row;
    return -1;
}
