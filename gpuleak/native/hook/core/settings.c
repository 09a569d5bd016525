#include "core/settings.h"

#include "core/definitions.h"
#include "core/system.h"

#include <string.h>

/* Traces get attached to public bug reports. Whole families such as OMPI_MCA_ or FI_ would bring
 * job keys and addresses along, so these prefixes are narrow. One that ends in '=' is exact. */
static const char *const allowed[] = {
    "CCL_ZE_CACHE",
    "CUDA_MODULE_LOADING=",
    "CUDA_VISIBLE_DEVICES=",
    "FI_EFA_MR_MAX_CACHED_COUNT=",
    "FI_HMEM",
    "FI_MR_",
    "FI_PROVIDER=",
    "FLUX_JOB_SIZE=",
    "FLUX_TASK_RANK=",
    "HIP_VISIBLE_DEVICES=",
    "HSA_ENABLE_IPC_MODE_LEGACY=",
    "HSA_XNACK=",
    "I_MPI_FABRICS=",
    "I_MPI_OFFLOAD",
    "LOCAL_WORLD_SIZE=",
    "MPICH_GPU_",
    "MPIR_CVAR_CH4_IPC_",
    "MPIR_CVAR_ENABLE_GPU=",
    "MV2_CUDA_ENABLE_IPC_CACHE=",
    "MV2_CUDA_IPC",
    "MV2_USE_CUDA=",
    "MVP_CH4_IPC_",
    "MVP_ENABLE_GPU=",
    "NCCL_CUMEM_",
    "NCCL_GRAPH_REGISTER=",
    "NCCL_LOCAL_REGISTER=",
    "OMPI_COMM_WORLD_RANK=",
    "OMPI_COMM_WORLD_SIZE=",
    "OMPI_MCA_btl=",
    "OMPI_MCA_btl_smcuda_",
    "OMPI_MCA_mpi_leave_pinned=",
    "OMPI_MCA_opal_cuda_support=",
    "OMPI_MCA_pml=",
    "OMPI_MCA_rcache_",
    "PALS_RANKID=",
    "PMIX_RANK=",
    "PMI_RANK=",
    "PMI_SIZE=",
    "PSM2_CUDA",
    "PSM3_CUDA",
    "PYTORCH_ALLOC_CONF=",
    "PYTORCH_CUDA_ALLOC_CONF=",
    "PYTORCH_HIP_ALLOC_CONF=",
    "PYTORCH_NO_CUDA_MEMORY_CACHING=",
    "RANK=",
    "ROCR_VISIBLE_DEVICES=",
    "SLURM_PROCID=",
    "SLURM_STEP_NUM_NODES=",
    "SLURM_STEP_NUM_TASKS=",
    "UCX_CUDA_",
    "UCX_IB_REG_METHODS=",
    "UCX_MEMTYPE_CACHE=",
    "UCX_RCACHE_",
    "UCX_ROCM_",
    "UCX_TLS=",
    "WORLD_SIZE=",
    "ZE_AFFINITY_MASK=",
    "ZE_FLAT_DEVICE_HIERARCHY=",
};

void define_settings(void) {
    for (char **entry = environ; entry && *entry; entry++) {
        for (size_t index = 0; index < COUNT_OF(allowed); index++) {
            if (**entry == *allowed[index] &&
                !strncmp(*entry, allowed[index], strlen(allowed[index]))) {
                add_line("setting");
                add_text(*entry);
                break;
            }
        }
    }
}
