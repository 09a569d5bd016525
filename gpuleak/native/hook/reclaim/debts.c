#include "reclaim/debts.h"

#include "core/resets.h"
#include "core/system.h"
#include "reclaim/trees.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* A library drops a stale entry when its owner uses that address again, which reserved addresses
 * put off. So past the cap no more are reserved: giving up the oldest instead keeps the addresses
 * in use spread out, and Open MPI's table then grows four times as fast. */
#define MOST_RESERVED 1024 /* both as in system/reclaim_board.py */
#define MOST_RESERVED_BYTES ((word)256 << 30)

struct debt {
    struct debt_terms terms;
    word serial;
    unsigned closes;
    bool is_reserved;
    LIST_ENTRY(debt) link;
};

static struct {
    lock busy;
    void *by_address;
    LIST_HEAD(, debt) all;
    word last_serial, reserved_count, reserved_bytes;
} debts;

static void forget_debts(void) { memset(&debts, 0, sizeof debts); }
RESET_AFTER_FORK(forget_debts);

/* In what is looked for, a holder or serial of 0 matches any. */
static int order(const void *sought, const void *other) {
    const struct debt *one = sought;
    const struct debt *two = other;
    int sign = compare(one->terms.address, two->terms.address);
    if (!sign && one->terms.holder)
        sign = compare(one->terms.holder, two->terms.holder);
    return sign || !one->serial ? sign : compare(one->serial, two->serial);
}

static void reserve(struct debt *debt) {
    debt->is_reserved =
        debts.reserved_count < MOST_RESERVED && debts.reserved_bytes < MOST_RESERVED_BYTES &&
        debt->terms.runtime->reserve_range(debt->terms.block_start, debt->terms.block_bytes);
    if (debt->is_reserved) {
        debts.reserved_count++;
        debts.reserved_bytes += debt->terms.block_bytes;
    }
}

static void remove_debt(struct debt *debt) {
    if (debt->is_reserved) {
        debt->terms.runtime->free_range(debt->terms.block_start, debt->terms.block_bytes);
        debts.reserved_count--;
        debts.reserved_bytes -= debt->terms.block_bytes;
    }
    tdelete(debt, &debts.by_address, order);
    LIST_REMOVE(debt, link);
    free(debt);
}

struct debt *begin_debt(struct debt_terms terms) {
    struct debt *debt = malloc(sizeof *debt);
    if (!debt)
        return NULL;
    take_lock(&debts.busy);
    *debt = (struct debt){.terms = terms, .serial = ++debts.last_serial};
    bool is_added = add_to(&debts.by_address, debt, order);
    if (is_added)
        LIST_INSERT_HEAD(&debts.all, debt, link);
    drop_lock(&debts.busy);
    if (is_added)
        return debt;
    free(debt);
    return NULL;
}

void finish_debt(struct debt *debt, unsigned closes) {
    take_lock(&debts.busy);
    debt->closes = closes;
    if (closes)
        reserve(debt);
    else
        remove_debt(debt);
    drop_lock(&debts.busy);
}

static struct debt *find_debt(word address, word holder) {
    return find_in(&debts.by_address, &(struct debt){.terms = {address, holder}}, order);
}

bool pay_debt(word address, word caller, word live_holder, word *key) {
    take_lock(&debts.busy);
    /* In doubt the debt comes first. That can keep a live mapping for longer, and never ends one.
     */
    struct debt *debt = find_debt(address, caller);
    if (!debt && caller != live_holder)
        debt = find_debt(address, 0);
    bool is_paid = debt;
    if (debt) {
        *key = debt->terms.key;
        if (!--debt->closes)
            remove_debt(debt);
    }
    drop_lock(&debts.busy);
    return is_paid;
}

bool has_debts(void) {
    take_lock(&debts.busy);
    bool has_any = debts.by_address;
    drop_lock(&debts.busy);
    return has_any;
}

void end_debts_of(word context) {
    take_lock(&debts.busy);
    for (struct debt *debt = LIST_FIRST(&debts.all), *next; debt; debt = next) {
        next = LIST_NEXT(debt, link);
        if (debt->terms.context == context)
            remove_debt(debt);
    }
    drop_lock(&debts.busy);
}
