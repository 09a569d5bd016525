/* Messages between two processes, through real libfabric's shm provider. */
#include "transfers.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_ep *endpoint;
static struct fid_av *addresses;
static struct fid_cq *queue;
static fi_addr_t other;

static void connect_over(int link) {
    struct fi_info *hints = fi_allocinfo();
    struct fi_info *info;
    char name[256] = "";
    hints->caps = FI_MSG | FI_HMEM;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup("shm");
    CHECK(fi_getinfo(FI_VERSION(1, 20), NULL, NULL, 0, hints, &info));
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    CHECK(fi_av_open(domain, &(struct fi_av_attr){0}, &addresses, NULL));
    CHECK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &queue, NULL));
    CHECK(fi_endpoint(domain, info, &endpoint, NULL));
    CHECK(fi_ep_bind(endpoint, &addresses->fid, 0));
    CHECK(fi_ep_bind(endpoint, &queue->fid, FI_SEND | FI_RECV));
    CHECK(fi_enable(endpoint));
    CHECK(fi_getname(&endpoint->fid, name, &(size_t){sizeof name}));
    SEND(link, name);
    EXPECT(RECEIVE(link, name) && fi_av_insert(addresses, name, 1, &other, 0, NULL) == 1);
}

/* libfabric uses IPC only for what is registered as the device's alone. */
static struct fid_mr *register_message(void *message) {
    struct iovec range = {message, MESSAGE_BYTES};
    struct fi_mr_attr attributes = {
        .mr_iov = &range, .iov_count = 1, .access = FI_SEND | FI_RECV, .iface = INTERFACE};
    struct fid_mr *region;
    CHECK(fi_mr_regattr(domain, &attributes, FI_HMEM_DEVICE_ONLY, &region));
    return region;
}

static void complete(void) {
    ssize_t count;
    while ((count = fi_cq_read(queue, &(struct fi_cq_entry){0}, 1)) == -FI_EAGAIN)
        continue;
    EXPECT(count == 1);
}

static void leave(void) {
    CHECK(fi_close(&endpoint->fid) || fi_close(&addresses->fid) || fi_close(&queue->fid));
    CHECK(fi_close(&domain->fid) || fi_close(&fabric->fid));
}

static void receive_all(int link) {
    void *message = new_message(NULL, -1);
    connect_over(link);
    struct fid_mr *region = register_message(message);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(fi_recv(endpoint, message, MESSAGE_BYTES, fi_mr_desc(region), other, NULL));
        complete();
        check_message(message, round);
    }
    await(link);
    CHECK(fi_close(&region->fid));
    leave();
}

int main(int argc, char **argv) {
    struct peer peer = start_peer(receive_all);
    void *message = NULL;
    connect_over(peer.link);
    EACH_ROUND {
        struct fid_mr *region = register_message(message = new_message(message, round));
        while (fi_send(endpoint, message, MESSAGE_BYTES, fi_mr_desc(region), other, NULL))
            fi_cq_read(queue, NULL, 0);
        complete();
        CHECK(fi_close(&region->fid));
        if (!is_healthy(argc, argv)) {
            CHECK(cuMemFree_v2((CUdeviceptr)message)); /* free */
            message = take_addresses(message);
        }
    }
    tell(peer.link);
    leave();
    return finish(peer);
}
