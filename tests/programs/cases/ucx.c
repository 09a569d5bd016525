/* Maps a new host buffer with UCX each round. */
#include "case.h"

#include <ucp/api/ucp.h>

int main(int argc, char **argv) {
    const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                   .features = UCP_FEATURE_TAG};
    ucp_context_h context;
    CHECK(ucp_init(&features, NULL, &context));
    EACH_ROUND {
        ucp_mem_h region;
        const ucp_mem_map_params_t range = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                          UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                            .address = malloc(MIB),
                                            .length = MIB};
        CHECK(ucp_mem_map(context, &range, &region)); /* map */
        if (is_healthy(argc, argv))
            CHECK(ucp_mem_unmap(context, region));
    }
    /* Some releases abort if mappings are left. */
    if (is_healthy(argc, argv))
        ucp_cleanup(context);
    return 0;
}
