#include "network/registrations.h"

#include "core/lookup.h"
#include "core/modules.h"
#include "core/process.h"
#include "core/system.h"
#include "network/registration_abi.h"

#include <sys/uio.h>

#define CUFILE_SCOPE 1 /* cuFile has one session a process, and no handle for it */

static void note_descriptor(int descriptor, struct record *record) {
    record->related = (unsigned)descriptor;
    record->flags |= FLAG_DESCRIPTOR;
}

void note_verbs_dmabuf(const struct invocation *invocation, struct record *record) {
    note_descriptor((int)argument(invocation, 4), record);
}

void note_verbs_attributes(const struct invocation *invocation, struct record *record) {
    const struct verbs_attributes *attributes = (const void *)argument(invocation, 1);
    if (record->result)
        return;
    record->size = attributes->length;
    record->related = attributes->address;
    if (attributes->mask & VERBS_HAS_DESCRIPTOR)
        note_descriptor(attributes->descriptor, record);
}

void note_verbs_change(const struct invocation *invocation, struct record *record) {
    if (!(argument(invocation, 1) & VERBS_CHANGE_TRANSLATION))
        record->flags |= FLAG_NO_EFFECT;
}

void note_mlx5_attributes(const struct invocation *invocation, struct record *record) {
    const struct mlx5_attributes *attributes = (const void *)argument(invocation, 1);
    if (record->result)
        return;
    record->size = attributes->size;
    record->related = attributes->address;
    if (attributes->mask & MLX5_HAS_DESCRIPTOR)
        note_descriptor(attributes->descriptor, record);
}

void note_ucx_parameters(const struct invocation *invocation, struct record *record) {
    const struct ucx_parameters *parameters = (const void *)argument(invocation, 1);
    if (record->result)
        return;
    record->related = parameters->mask & UCX_HAS_ADDRESS ? parameters->address : 0;
    record->size = parameters->mask & UCX_HAS_LENGTH ? parameters->length : 0;
}

void note_cufile_scope(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    record->scope = CUFILE_SCOPE;
    if (!record->size)
        record->handle = CUFILE_SCOPE;
}

/* The table keeps its address, because providers recognise their own objects by it. */
static void wrap_entry(struct fabric_table *table, unsigned index, unsigned row) {
    if (!table || table->size < sizeof *table + ((index + 1) * sizeof(void *)))
        return;
    void *original = LOAD(table->functions[index]);
    void *wrapped = wrap_function(row, original);
    if (wrapped == original)
        return;
    if (is_writable((word)&table->functions[index]))
        STORE(table->functions[index], wrapped);
    else
        report_gap("call-not-wrapped", calls[row].name);
}

static struct fabric_object *made_object(const struct invocation *invocation, unsigned index,
                                         const struct record *record) {
    return record->result ? NULL : *(struct fabric_object **)argument(invocation, index);
}

void wrap_fabric(const struct invocation *invocation, struct record *record) {
    struct fabric_object *fabric = made_object(invocation, 1, record);
    if (fabric) {
        wrap_entry(fabric->own, FABRIC_DOMAIN, ROW_fi_domain);
        wrap_entry(fabric->own, FABRIC_DOMAIN2, ROW_fi_domain);
    }
}

void wrap_domain(const struct invocation *invocation, struct record *record) {
    struct fabric_object *domain = made_object(invocation, 2, record);
    if (domain) {
        wrap_entry(domain->registration, FABRIC_REG, ROW_fi_mr_reg);
        wrap_entry(domain->registration, FABRIC_REGV, ROW_fi_mr_regv);
        wrap_entry(domain->registration, FABRIC_REGATTR, ROW_fi_mr_regattr);
    }
}

/* A region whose close cannot be seen must not be seen to open, or it would look leaked. */
void wrap_region(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    struct fabric_object *region = (struct fabric_object *)record->handle;
    if (!region || !region->common)
        return;
    wrap_entry(region->common, FABRIC_CLOSE, ROW_fi_close);
    void *close_entry = LOAD(region->common->functions[FABRIC_CLOSE]);
    if (!is_direct_entry(close_entry))
        record->flags |= FLAG_NO_EFFECT;
}

static void note_ranges(const struct iovec *ranges, size_t count, struct record *record) {
    record->related = count ? (word)ranges[0].iov_base : 0;
    for (size_t index = 0; index < count; index++)
        record->size += ranges[index].iov_len;
}

void note_fabric_vector(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        note_ranges((const void *)argument(invocation, 1), argument(invocation, 2), record);
    wrap_region(invocation, record);
}

void note_fabric_attributes(const struct invocation *invocation, struct record *record) {
    const struct fabric_attributes *attributes = (const void *)argument(invocation, 1);
    if (record->result)
        return;
    if (argument(invocation, 2) & FABRIC_HAS_DESCRIPTOR && attributes->count) {
        const struct fabric_dmabuf *buffer = attributes->ranges;
        record->size = buffer->length;
        note_descriptor(buffer->descriptor, record);
    } else {
        note_ranges(attributes->ranges, attributes->count, record);
    }
    wrap_region(invocation, record);
}
