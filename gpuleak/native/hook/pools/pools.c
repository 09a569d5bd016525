#include "pools/pools.h"

#include "core/calls.h"
#include "core/definitions.h"
#include "core/journal.h"
#include "core/log.h"
#include "core/process.h"
#include "core/resets.h"
#include "core/system.h"
#include "cuda/driver.h"

#include <stdio.h>
#include <string.h>

#define FIRST_CALL 0x8000 /* far above the rows' numbers */

static const char *const actions[POOL_RECORD_COUNT] = {
    "level", "peak", "end", "total", "segment", "live", "acquire", "abandon", "displace"};

static struct pool pools[MOST_POOLS];
static unsigned pool_count, generation;
static lock defining;
static bool is_wanted;
HOT_DATA static bool has_abandoned_any;

bool sees_pools(void) { return is_wanted; }
void want_pools(bool is_so) { is_wanted = is_so; }
unsigned pools_generation(void) { return LOAD(generation); }

static unsigned call_number(const struct pool *pool, enum pool_record type) {
    return FIRST_CALL + ((pool - pools) * POOL_RECORD_COUNT) + type;
}

static void define_pool(const struct pool *pool) {
    begin_definitions();
    add_line("error");
    add_text("pool");
    add_number(1);
    add_text(OUT_OF_MEMORY);
    add_text("");
    for (enum pool_record type = 0; type < POOL_RECORD_COUNT; type++) {
        add_line("call");
        add_number(call_number(pool, type));
        add_text(pool->name);
        add_text("pool");
        add_text("pool_block");
        add_text(actions[type]);
    }
    end_definitions();
}

static word bit_of(int ordinal) { return (unsigned)ordinal < 64 ? (word)1 << ordinal : 0; }

static struct pool *known_pool(const char *name, int ordinal) {
    for (unsigned index = 0; index < LOAD(pool_count); index++)
        if ((pools[index].ordinal == ordinal || LOAD(pools[index].also_for) & bit_of(ordinal)) &&
            !strncmp(pools[index].name, name, sizeof pools->name - 1))
            return &pools[index];
    return NULL;
}

/* Devices that the driver does not name share one pool, since their records would be alike. */
static struct pool *pool_without_device(const char *name) {
    for (struct pool *pool = pools; pool < pools + pool_count; pool++)
        if (pool->ordinal != ON_HOST && pool->device == NO_DEVICE &&
            !strncmp(pool->name, name, sizeof pool->name - 1))
            return pool;
    return NULL;
}

RARE static struct pool *add_pool(const char *name, int ordinal) {
    take_lock(&defining);
    struct pool *pool = known_pool(name, ordinal);
    struct record place = {.device = NO_DEVICE};
    note_device(ordinal, &place);
    if (!pool && ordinal != ON_HOST && place.device == NO_DEVICE) {
        pool = pool_without_device(name);
        if (pool)
            STORE(pool->also_for, pool->also_for | bit_of(ordinal));
    }
    if (!pool && pool_count < MOST_POOLS) {
        pool = &pools[pool_count];
        *pool = (struct pool){.ordinal = ordinal, .device = place.device, .is_silent = !*name};
        snprintf(pool->name, sizeof pool->name, "%s", name);
        if (!pool->is_silent)
            define_pool(pool);
        STORE(pool_count, pool_count + 1);
    }
    drop_lock(&defining);
    return pool;
}

__attribute__((noinline)) struct pool *find_pool(const char *name, int ordinal) {
    if (!is_wanted || !start_journal())
        return NULL;
    struct pool *pool = known_pool(name, ordinal);
    pool = pool ? pool : add_pool(name, ordinal);
    return pool && !LOAD(pool->is_abandoned) ? pool : NULL;
}

struct pool *silent_pool(void) { return find_pool("", ON_HOST); }

struct pool *pool_at(unsigned index) { return index < LOAD(pool_count) ? &pools[index] : NULL; }

void write_pool_record(const struct pool *pool, enum pool_record type, uint32_t stack,
                       struct amount amount, word related, word detail) {
    if (pool->is_silent)
        return;
    struct record record = {.call = call_number(pool, type),
                            .device = pool->device,
                            .flags = pool->ordinal == ON_HOST ? FLAG_ON_HOST : 0,
                            .result = type == POOL_FAILURE,
                            .stack = stack,
                            .work = (uint32_t)read_work(),
                            .handle = amount.count,
                            .size = amount.bytes,
                            .related = related,
                            .context = detail};
    record.enter_ns = record.exit_ns = now_ns();
    append_record(&record);
}

bool is_abandoned(const struct pool *pool) {
    return SELDOM(LOAD(has_abandoned_any)) && LOAD(pool->is_abandoned);
}

RARE void abandon_pool(struct pool *pool, const char *reason) {
    log_line("not seeing inside %s's pool: %s", pool->name, reason);
    STORE(pool->is_abandoned, true);
    STORE(has_abandoned_any, true);
    write_pool_record(pool, POOL_ABANDON, 0, (struct amount){0}, 0, 0);
}

static void forget_pools(void) {
    pool_count = 0;
    defining = 0;
    STORE(generation, generation + 1);
}
RESET_FOR_NEW_JOURNAL(forget_pools);
