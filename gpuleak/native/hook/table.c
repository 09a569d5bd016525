/* Builds the table of calls from each folder's rows. A new folder is added here and in calls.def.
 */
#include "core/calls.h"
#include "core/descriptors.h"
#include "core/marks.h"
#include "cuda/rows.h"
#include "hsa/rows.h"
#include "level_zero/rows.h"
#include "mpi/rows.h"
#include "network/rows.h"
#include "reclaim/guards.h"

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
