/* Tagged messages between two processes, through real UCX. */
#include "transfers.h"

#include <ucp/api/ucp.h>

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h other;
static const ucp_request_param_t plain;

static void complete(ucs_status_ptr_t request) {
    EXPECT(!UCS_PTR_IS_ERR(request));
    while (request && ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    if (request)
        ucp_request_free(request);
}

static void connect_over(int link) {
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_address_t *own;
    size_t length;
    static char address[65536];
    CHECK(ucp_init(&features, NULL, &context));
    CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    CHECK(ucp_worker_get_address(worker, &own, &length));
    EXPECT(send(link, own, length, 0) > 0 && recv(link, address, sizeof address, 0) > 0);
    ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                            .address = (void *)address};
    CHECK(ucp_ep_create(worker, &peer, &other));
    /* UCX learns of allocations only from its first transfer on. */
    ucs_status_ptr_t greeting = ucp_tag_recv_nbx(worker, address, 1, 0, 1, &plain);
    complete(ucp_tag_send_nbx(other, own, 1, 0, &plain));
    complete(greeting);
}

/* It goes on answering until the other is done too. */
static void leave(int link) {
    char byte;
    tell(link);
    while (recv(link, &byte, 1, MSG_DONTWAIT) < 0)
        ucp_worker_progress(worker);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

static void receive_all(int link) {
    connect_over(link);
    void *message = new_message(NULL, -1);
    for (int round = 0; round < ROUNDS; round++) {
        complete(ucp_tag_recv_nbx(worker, message, MESSAGE_BYTES, 1, 1, &plain)); /* receive */
        check_message(message, round);
    }
    leave(link);
}

int main(int argc, char **argv) {
    struct peer peer = start_peer(receive_all);
    void *message = NULL;
    connect_over(peer.link);
    EACH_ROUND {
        message = new_message(message, round);
        complete(ucp_tag_send_nbx(other, message, MESSAGE_BYTES, 1, &plain));
        if (!is_healthy(argc, argv)) {
            CHECK(cuMemFree_v2((CUdeviceptr)message)); /* free */
            message = take_addresses(message);
        }
    }
    leave(peer.link);
    return finish(peer);
}
