/* Repeats known steps, and stops at any call that has none. */
#include "core/journal.h"
#include "exported.h"

#include <string.h>

#define LARGEST_SIZE ((uint64_t)4 << 30)
#define MISSES_BEFORE_LEARNING 3 /* learning costs more than it saves on a stack that is rare */
#define PROCESS(number) (ITEMS(struct process, PROCESSES) + (number))

/* journal/bulk_calls.py has this layout. */
struct row {
    struct record record;
    int64_t time_ns;
    uint32_t repeats, process;
};

/* What a call is about. */
struct subject {
    struct situation situation;
    uint32_t ring[MOST_NODES + 1], count;
    enum role role;
};

/* Why a replay stopped at a call. */
struct stop {
    struct situation situation;
    uint32_t is_unknown_step, ring, is_moment_due;
};

bool store_set_process(struct store *store, unsigned number, int64_t work, int64_t launches,
                       bool counts_work, bool in_shutdown) {
    while (number >= COUNT(struct process, PROCESSES) && !TOTAL(is_out_of_memory))
        append(store, PROCESSES, &(struct process){0}, sizeof(struct process));
    if (TOTAL(is_out_of_memory))
        return false;
    PROCESS(number)->work = work;
    PROCESS(number)->launches = launches;
    PROCESS(number)->counts_work = counts_work;
    PROCESS(number)->in_shutdown = in_shutdown;
    return true;
}

void store_set_role(struct store *store, unsigned process, unsigned call, unsigned role) {
    if (call < CALL_NUMBERS)
        PROCESS(process)->roles[call] = role;
}

static size_t hash_of(const struct situation *situation) {
    uint64_t words[4];
    uint64_t hash = 0;
    _Static_assert(sizeof words == sizeof *situation, "it has no padding");
    memcpy(words, situation, sizeof words);
    for (int at = 0; at < 4; at++)
        hash = mixed(hash ^ words[at]);
    return hash % STEP_SLOTS;
}

static uint32_t *slot_of(const struct store *store, const struct situation *situation) {
    uint32_t *slots = ITEMS(uint32_t, STEP_INDEX);
    const struct step *steps = ITEMS(struct step, STEPS);
    size_t at = hash_of(situation);
    while (slots[at] && memcmp(&steps[slots[at]].situation, situation, sizeof *situation) != 0)
        at = (at + 1) % STEP_SLOTS;
    return slots + at;
}

/* A step without a situation is for a sweep. Returns its number. */
uint32_t store_add_step(struct store *store, const struct situation *situation, unsigned shape,
                        int64_t granule, const struct move *moves, unsigned move_count) {
    struct step step = {.granule = granule,
                        .shape = shape,
                        .first_move = COUNT(struct move, MOVES),
                        .move_count = move_count};
    uint32_t number = COUNT(struct step, STEPS);
    if (situation)
        step.situation = *situation;
    append(store, MOVES, moves, move_count * sizeof *moves);
    append(store, STEPS, &step, sizeof step);
    if (TOTAL(is_out_of_memory))
        return 0;
    if (situation)
        *slot_of(store, situation) = number;
    return number;
}

void store_forget_steps(struct store *store) {
    store->tables[STEPS].bytes = sizeof(struct step);
    store->tables[MOVES].bytes = 0;
    memset(ITEMS(void, STEP_INDEX), 0, store->tables[STEP_INDEX].bytes);
}

/* The node that a call names. False if the call may concern more than that node's ring. */
static bool find_named(const struct store *store, const struct row *row, enum role role,
                       uint32_t *named) {
    const struct record *record = &row->record;
    uint16_t space = role >= CREATE_EVENT ? event_space(row->process) : address_space(row->process);
    uint32_t index = find_node(store, space, record->handle);
    const struct node *node = NODE(index);
    *named = index;
    if (role == ALLOCATE || role == OPEN || role == CREATE_EVENT) {
        *named = role == OPEN ? find_node(store, KEYS, record->related) : 0;
        return !index && record->size <= LARGEST_SIZE && (record->size || role == CREATE_EVENT) &&
               (*named || role != OPEN);
    }
    if (!index || node->shape == UNPACKED)
        return false;
    if (role != EXPORT)
        return node->handle == record->handle;
    uint64_t key = NODE(first_of_ring(store, index))->handle;
    return record->handle - node->handle < (uint64_t)node->size && record->related &&
           (!key || key == record->related);
}

static bool find_subject(const struct store *store, const struct row *row, struct subject *found) {
    const struct record *record = &row->record;
    uint32_t named;
    if (record->result || record->flags || row->repeats != 1 || record->call >= CALL_NUMBERS ||
        (int64_t)record->enter_ns <= 0 || (int64_t)record->exit_ns < (int64_t)record->enter_ns)
        return false;
    found->role = PROCESS(row->process)->roles[record->call];
    if (!found->role || !find_named(store, row, found->role, &named))
        return false;
    found->situation = (struct situation){.call_device = record->call | record->device << 16,
                                          .context = record->context,
                                          .stack = record->stack,
                                          .process = row->process,
                                          .in_shutdown = PROCESS(row->process)->in_shutdown};
    found->ring[0] = found->count = 0;
    if (named) {
        found->count = list_ring(store, first_of_ring(store, named), found->ring);
        found->situation.shape = NODE(found->ring[0])->shape;
        while (found->ring[found->situation.position] != named)
            found->situation.position++;
    }
    return found->role != OPEN || found->count < MOST_NODES;
}

static void count_work(struct store *store, const struct row *row, enum role role) {
    struct process *process = PROCESS(row->process);
    uint32_t ahead = row->record.work - (uint32_t)process->launches;
    if (process->counts_work && row->record.work && ahead <= INT32_MAX) {
        process->launches += ahead;
        process->work += ahead;
    }
    process->work += role != RELEASE_ADDRESS && role != RELEASE_EVENT;
    if (!process->has_worked)
        append(store, WORKERS, &row->process, sizeof row->process);
    process->has_worked = true;
}

/* Stores the handle, size or key that a call brings. */
static void add_nodes(struct store *store, const struct row *row, struct subject *subject,
                      int64_t granule) {
    const struct record *record = &row->record;
    int64_t size = record->size;
    if (subject->role == CREATE_EVENT) {
        subject->ring[subject->count++] =
            new_node(store, event_space(row->process), record->handle, size);
    } else if (subject->role == ALLOCATE || subject->role == OPEN) {
        if (subject->role == ALLOCATE)
            subject->ring[subject->count++] =
                new_node(store, 0, 0, (size + granule - 1) / granule * granule);
        subject->ring[subject->count++] =
            new_node(store, address_space(row->process), record->handle, size);
        if (size > TOTAL(largest_size))
            TOTAL(largest_size) = size;
    } else if (subject->role == EXPORT && !NODE(subject->ring[0])->space) {
        uint32_t earlier = find_node(store, KEYS, record->related);
        if (earlier)
            name_node(store, earlier, 0, 0);
        name_node(store, subject->ring[0], KEYS, record->related);
    }
}

static int64_t charged(const struct node *node, const struct node *first, enum charge charge) {
    if (charge == CHARGE_NOTHING)
        return 0;
    return charge == CHARGE_SIZE ? node->size : first->size;
}

/* Returns whether the reference goes on. */
static bool make_move(struct store *store, const struct move *move, struct node *node,
                      const struct node *first) {
    int64_t before = charged(node, first, move->from_charge);
    int64_t after = charged(node, first, move->to_charge);
    if (move->from == move->to) {
        if (after != before)
            adjust(store, move->to, 0, after - before);
        return true;
    }
    if (move->from) {
        adjust(store, move->from, -1, -before);
        end_life(store, move->from, node->born);
    }
    if (move->to) {
        node->born = begin_life(store, move->to);
        adjust(store, move->to, 1, after);
    }
    return move->to;
}

static void take_step(struct store *store, uint32_t number, uint32_t *ring, unsigned count,
                      struct release release) {
    struct step *step = ITEMS(struct step, STEPS) + number;
    const struct move *moves = ITEMS(struct move, MOVES) + step->first_move;
    uint32_t first = ring[0];
    bool has_ended = false;
    if (!step->count++)
        append(store, TAKEN_STEPS, &number, sizeof number);
    release.shape = NODE(first)->shape;
    for (const struct move *move = moves; move < moves + step->move_count; move++) {
        struct node *node = NODE(ring[move->position]);
        if (make_move(store, move, node, NODE(first)))
            continue;
        release.handle = node->handle;
        release.space = node->space;
        release.position = move->position;
        log_release(store, release);
        free_node(store, ring[move->position]);
        ring[move->position] = 0;
        has_ended = true;
    }
    if (!ring[0])
        return;
    uint32_t last = first;
    for (unsigned at = 1; at < count; at++)
        if (ring[at])
            last = NODE(last)->next = ring[at];
    NODE(last)->next = first;
    NODE(first)->shape = step->shape;
    if (has_ended && last == first && NODE(first)->space)
        retire(store, first);
    else if (has_ended && last == first)
        free_node(store, first);
}

static void note_times(struct step *step, const struct record *record) {
    if (!step->count || (int64_t)record->enter_ns < step->first_ns)
        step->first_ns = record->enter_ns;
    if (!step->count || (int64_t)record->exit_ns > step->last_ns)
        step->last_ns = record->exit_ns;
}

/* Returns how many rows it took. After `until_moment` of them, it stops once anything changed. */
int64_t store_replay(struct store *store, const struct row *rows, int64_t count,
                     int64_t until_moment, bool has_changed, struct stop *stop) {
    struct subject subject;
    *stop = (struct stop){0};
    for (int64_t at = 0; at < count; at++) {
        const struct row *row = rows + at;
        if (!find_subject(store, row, &subject) || !make_room_for_nodes(store))
            return at;
        uint32_t number = *slot_of(store, &subject.situation);
        if (!number) {
            uint8_t *misses = ITEMS(uint8_t, MISSES) + hash_of(&subject.situation);
            stop->is_unknown_step = subject.count || ++*misses > MISSES_BEFORE_LEARNING;
            stop->situation = subject.situation;
            stop->ring = subject.ring[0];
            if (stop->is_unknown_step)
                *misses = 0;
            return at;
        }
        struct step *step = ITEMS(struct step, STEPS) + number;
        count_work(store, row, subject.role);
        add_nodes(store, row, &subject, step->granule);
        note_times(step, &row->record);
        take_step(store, number, subject.ring, subject.count,
                  (struct release){.stack = row->record.stack});
        if (at + 1 >= until_moment && (has_changed || store->tables[CHANGED].bytes)) {
            stop->is_moment_due = true;
            return at + 1;
        }
    }
    return count;
}

/* Takes a step on every ring whose shape has one, as when a context or a process ends. */
void store_sweep(struct store *store, const uint32_t *step_by_shape, uint32_t stack) {
    uint32_t ring[MOST_NODES];
    for (uint32_t at = COUNT(struct node, NODES) - 1; at; at--) {
        uint16_t shape = NODE(at)->shape;
        if (shape && shape != UNPACKED && step_by_shape[shape])
            take_step(store, step_by_shape[shape], ring, list_ring(store, at, ring),
                      (struct release){.stack = stack, .was_swept = true});
    }
}
