/* Signals and queues. A packet does nothing, and is complete as soon as its doorbell rings. */
#include "runtime.h"

#include <stdlib.h>
#include <unistd.h>

#define QUEUE_BYTES (2 * MIB)
#define POLL_US 100

struct signal {
    int64_t value;
    struct queue *queue; /* if it is that one's doorbell */
};

/* Packets of every type end with their signal. */
struct packet {
    uint64_t others[7];
    hsa_signal_t completion;
};

struct queue {
    hsa_queue_t shown;
    uint64_t write_index, read_index;
    struct packet packets[];
};

static struct handler {
    struct handler *next;
    hsa_signal_t signal;
    int condition;
    int64_t value;
    bool (*function)(int64_t, void *);
    void *data;
} *handlers;

hsa_status_t hsa_signal_create(int64_t value, uint32_t consumer_count, const hsa_agent_t *consumers,
                               hsa_signal_t *signal) {
    (void)consumer_count, (void)consumers;
    struct signal *made = allocate_zeroed(sizeof *made);
    made->value = value;
    *signal = (hsa_signal_t)made;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_create(int64_t value, uint32_t consumer_count,
                                   const hsa_agent_t *consumers, uint64_t attributes,
                                   hsa_signal_t *signal) {
    (void)attributes;
    return hsa_signal_create(value, consumer_count, consumers, signal);
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
    LOCK_RUNTIME();
    for (struct handler *each = handlers; each; each = each->next)
        each->signal = each->signal == signal ? 0 : each->signal;
    free((void *)signal);
    return HSA_STATUS_SUCCESS;
}

int64_t hsa_signal_load_relaxed(hsa_signal_t signal) {
    return __atomic_load_n((int64_t *)signal, __ATOMIC_ACQUIRE);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, int64_t value) {
    __atomic_add_fetch((int64_t *)signal, value, __ATOMIC_ACQ_REL);
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, int64_t value) {
    hsa_signal_add_relaxed(signal, -value);
}

void hsa_signal_store_relaxed(hsa_signal_t signal, int64_t value) {
    __atomic_store_n((int64_t *)signal, value, __ATOMIC_RELEASE);
    struct queue *queue = ((const struct signal *)signal)->queue;
    if (!queue)
        return;
    LOCK_RUNTIME();
    for (; queue->read_index <= (uint64_t)value; queue->read_index++) {
        hsa_signal_t completion = queue->packets[queue->read_index % queue->shown.size].completion;
        if (completion)
            hsa_signal_subtract_relaxed(completion, 1);
    }
}

ALSO_CALLED(hsa_signal_load_scacquire, hsa_signal_load_relaxed);
ALSO_CALLED(hsa_signal_store_screlease, hsa_signal_store_relaxed);
ALSO_CALLED(hsa_signal_silent_store_relaxed, hsa_signal_store_relaxed);

static bool holds(hsa_signal_t signal, int condition, int64_t value) {
    int64_t now = hsa_signal_load_relaxed(signal);
    /* In the order of hsa_signal_condition_t. */
    return (bool[]){now == value, now != value, now < value, now >= value}[condition & 3];
}

int64_t hsa_signal_wait_scacquire(hsa_signal_t signal, int condition, int64_t value,
                                  uint64_t timeout, int wait_state) {
    (void)wait_state;
    for (uint64_t polls = timeout / 1000 / POLL_US; polls && !holds(signal, condition, value);
         polls--)
        usleep(POLL_US);
    return hsa_signal_load_relaxed(signal);
}

/* The oldest one that is due, or whose signal is gone. */
static struct handler *take_handler(int64_t *value) {
    LOCK_RUNTIME();
    for (struct handler **link = &handlers, *each; *link; link = &each->next) {
        each = *link;
        if (!each->signal || holds(each->signal, each->condition, each->value)) {
            *value = each->signal ? hsa_signal_load_relaxed(each->signal) : 0;
            *link = each->next;
            return each;
        }
    }
    return NULL;
}

static void *run_handlers(void *unused) {
    for (;;) {
        int64_t value = 0;
        struct handler *due = take_handler(&value);
        if (!due)
            usleep(POLL_US);
        else if (due->signal && due->function(value, due->data))
            hsa_amd_signal_async_handler(due->signal, due->condition, due->value, due->function,
                                         due->data);
        free(due);
    }
    return unused;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, int condition, int64_t value,
                                          bool (*function)(int64_t, void *), void *data) {
    static pid_t thread_is_in;
    pthread_t thread;
    ENTER();
    REQUIRE(thread_is_in == getpid() || !pthread_create(&thread, NULL, run_handlers, NULL),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    thread_is_in = getpid();
    struct handler **link = &handlers;
    while (*link)
        link = &(*link)->next;
    *link = allocate_zeroed(sizeof **link);
    **link = (struct handler){NULL, signal, condition, value, function, data};
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, uint32_t type,
                              void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                              uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue) {
    (void)on_error, (void)data, (void)private_bytes, (void)group_bytes;
    ENTER();
    REQUIRE(size && is_agent(agent) && agent != CPU_AGENT, HSA_STATUS_ERROR_INVALID_AGENT);
    struct queue *made =
        create_object(DEVICE_OF(agent), QUEUE_BYTES, sizeof *made + (size * sizeof(struct packet)));
    REQUIRE(made, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    struct signal *doorbell = allocate_zeroed(sizeof *doorbell);
    doorbell->queue = made;
    made->shown = (hsa_queue_t){type, 0, made->packets, (hsa_signal_t)doorbell, .size = size};
    *queue = &made->shown;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_queue_destroy(hsa_queue_t *queue) {
    hsa_signal_destroy(queue->doorbell_signal);
    destroy_object(queue);
    return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count) {
    return __atomic_fetch_add(&((struct queue *)queue)->write_index, count, __ATOMIC_ACQ_REL);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue) {
    return hsa_queue_add_write_index_screlease(queue, 0);
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t *queue) {
    LOCK_RUNTIME();
    return ((const struct queue *)queue)->read_index;
}

ALSO_CALLED(hsa_queue_load_read_index_scacquire, hsa_queue_load_read_index_relaxed);
