#include "machine.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define BLOCK_INDEX_BITS 17
#define MOST_BLOCKS (1U << BLOCK_INDEX_BITS)
#define MOST_HOLDERS 16
#define NOBODY (-1)

struct block {
    block_id id;
    uint64_t size_bytes;
    int device, owner;
    bool has_descriptor, has_contents;
    struct {
        int process;
        unsigned count;
    } holders[MOST_HOLDERS];
};

static struct machine {
    pthread_mutex_t mutex;
    bool is_ready;
    uint64_t serial, used_bytes[DEVICE_COUNT];
    unsigned block_count, first_unused, descriptor_count;
    int pids[MOST_PROCESSES];
    struct block blocks[MOST_BLOCKS];
} *machine;

static char folder[PATH_MAX - 64];
static int self = NOBODY;

static void name_in_folder(char path[PATH_MAX], const char *name, uint64_t number) {
    snprintf(path, PATH_MAX, "%s/%.16s%llu", folder, name, (unsigned long long)number);
}

static int open_in_folder(const char *name, uint64_t number) {
    char path[PATH_MAX];
    name_in_folder(path, name, number);
    return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static void forget_self(void) { self = NOBODY; }

static void prepare_mutex(struct machine *shared) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&shared->mutex, &attributes);
    shared->is_ready = true;
}

bool attach_machine(void) {
    const char *named = getenv("GPULEAK_SIMULATED_MACHINE");
    if (machine || !named)
        return machine;
    snprintf(folder, sizeof folder, "%s", named);
    int file = open_in_folder("state", 0);
    if (file < 0)
        return false;
    flock(file, LOCK_EX);
    struct machine *shared = MAP_FAILED;
    if (!ftruncate(file, sizeof *shared))
        shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared != MAP_FAILED) {
        if (!shared->is_ready)
            prepare_mutex(shared);
        pthread_atfork(NULL, NULL, forget_self);
        machine = shared;
    }
    flock(file, LOCK_UN);
    close(file);
    return machine;
}

bool has_fault(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%.16s", folder, name);
    return !access(path, F_OK);
}

bool devices_are(const char *kind) {
    const char *chosen = getenv("GPULEAK_SIMULATED_DEVICES");
    return chosen && !strcmp(chosen, kind);
}

void device_uuid(int device, unsigned char uuid[16]) {
    memset(uuid, 0x51, 16);
    uuid[15] = device;
}

static void enter(void) {
    if (pthread_mutex_lock(&machine->mutex) == EOWNERDEAD)
        pthread_mutex_consistent(&machine->mutex);
}

static void leave(void) { pthread_mutex_unlock(&machine->mutex); }

static int first_holder(const struct block *block) {
    for (int slot = 0; slot < MOST_HOLDERS; slot++)
        if (block->holders[slot].count)
            return block->holders[slot].process;
    return NOBODY;
}

static void free_if_unheld(struct block *block) {
    if (!block->id || block->has_descriptor || first_holder(block) != NOBODY)
        return;
    unsigned index = block - machine->blocks;
    machine->used_bytes[block->device] -= block->size_bytes;
    machine->first_unused = index < machine->first_unused ? index : machine->first_unused;
    block->id = 0;
    if (block->has_contents) {
        char path[PATH_MAX];
        name_in_folder(path, "block", index);
        unlink(path);
    }
}

static bool is_locked(const char *name, uint64_t number) {
    int file = open_in_folder(name, number);
    bool locked = file < 0 || flock(file, LOCK_EX | LOCK_NB);
    if (file >= 0)
        close(file);
    return locked;
}

static void bury(int process) {
    for (unsigned index = 0; index < machine->block_count; index++) {
        struct block *block = &machine->blocks[index];
        if (block->owner == process)
            block->owner = NOBODY;
        for (int slot = 0; slot < MOST_HOLDERS; slot++)
            if (block->holders[slot].process == process)
                block->holders[slot].count = 0;
        free_if_unheld(block);
    }
    machine->pids[process] = 0;
}

static void bury_the_dead(void) {
    for (int process = 0; process < MOST_PROCESSES; process++)
        if (machine->pids[process] && process != self && !is_locked("process", process))
            bury(process);
    for (unsigned index = 0; machine->descriptor_count && index < machine->block_count; index++) {
        struct block *block = &machine->blocks[index];
        if (block->has_descriptor && !is_locked("block", index)) {
            block->has_descriptor = false;
            machine->descriptor_count--;
            free_if_unheld(block);
        }
    }
}

/* A lock that a mapping keeps lasts exactly until the process exits, is killed or execs. */
static bool join(void) {
    if (self == NOBODY)
        bury_the_dead();
    for (int process = 0; self == NOBODY && process < MOST_PROCESSES; process++) {
        int file = machine->pids[process] ? -1 : open_in_folder("process", process);
        if (file < 0)
            continue;
        flock(file, LOCK_EX);
        madvise(mmap(NULL, 1, PROT_NONE, MAP_SHARED, file, 0), 1, MADV_DONTFORK);
        close(file);
        machine->pids[process] = getpid();
        self = process;
    }
    return self != NOBODY;
}

static struct block *find_block(block_id id) {
    struct block *block = &machine->blocks[id % MOST_BLOCKS];
    return id && block->id == id ? block : NULL;
}

static unsigned *own_hold_count(struct block *block) {
    int unused = NOBODY;
    for (int slot = MOST_HOLDERS - 1; slot >= 0; slot--) {
        if (!block->holders[slot].count)
            unused = slot;
        else if (block->holders[slot].process == self)
            return &block->holders[slot].count;
    }
    if (unused == NOBODY)
        return NULL;
    block->holders[unused].process = self;
    return &block->holders[unused].count;
}

block_id create_block(int device, uint64_t size_bytes) {
    enter();
    block_id id = 0;
    if (size_bytes > DEVICE_BYTES - machine->used_bytes[device])
        bury_the_dead();
    bool fits = join() && size_bytes <= DEVICE_BYTES - machine->used_bytes[device];
    unsigned index = machine->first_unused;
    while (index < MOST_BLOCKS && machine->blocks[index].id)
        index++;
    if (fits && index < MOST_BLOCKS) {
        id = ++machine->serial << BLOCK_INDEX_BITS | index;
        machine->blocks[index] =
            (struct block){id, size_bytes, device, self, .holders = {{self, 1}}};
        machine->used_bytes[device] += size_bytes;
        machine->first_unused = index + 1;
        machine->block_count += index == machine->block_count;
    }
    leave();
    return id;
}

bool hold_block(block_id id, bool needs_owner) {
    enter();
    bury_the_dead();
    struct block *block = join() ? find_block(id) : NULL;
    unsigned *count =
        block && !(needs_owner && block->owner == NOBODY) ? own_hold_count(block) : NULL;
    if (count)
        ++*count;
    leave();
    return count;
}

void drop_block(block_id id, bool as_owner) {
    enter();
    struct block *block = find_block(id);
    unsigned *count = block ? own_hold_count(block) : NULL;
    if (count && *count) {
        --*count;
        if (as_owner)
            block->owner = NOBODY;
        free_if_unheld(block);
    }
    leave();
}

/* The file ends with its block's id, after the contents if it has any. */
static int open_block(const struct block *block) {
    int file = block ? open_in_folder("block", block->id % MOST_BLOCKS) : -1;
    if (file >= 0 && pwrite(file, &block->id, sizeof block->id,
                            block->has_contents ? (off_t)block->size_bytes : 0) < 0) {
        close(file);
        return -1;
    }
    return file;
}

int open_contents(block_id id) {
    enter();
    struct block *block = find_block(id);
    if (block)
        block->has_contents = true;
    int file = open_block(block);
    leave();
    return file;
}

int device_of(block_id id) { return machine->blocks[id % MOST_BLOCKS].device; }

int export_block(block_id id) {
    enter();
    struct block *block = find_block(id);
    int file = open_block(block);
    if (file >= 0 && !flock(file, LOCK_SH)) {
        machine->descriptor_count += !block->has_descriptor;
        block->has_descriptor = true;
    }
    leave();
    return file;
}

block_id import_block(int descriptor, uint64_t *size_bytes) {
    block_id id = 0;
    off_t last = lseek(descriptor, -(off_t)sizeof id, SEEK_END);
    if (pread(descriptor, &id, sizeof id, last) != sizeof id || !hold_block(id, false))
        return 0;
    *size_bytes = machine->blocks[id % MOST_BLOCKS].size_bytes;
    return id;
}

uint64_t used_bytes(int device) {
    enter();
    bury_the_dead();
    uint64_t bytes = machine->used_bytes[device];
    leave();
    return bytes;
}

static unsigned list(int device, bool charges_all, struct charge charges[MOST_PROCESSES]) {
    uint64_t bytes[MOST_PROCESSES] = {0};
    unsigned count = 0;
    enter();
    bury_the_dead();
    for (unsigned index = 0; index < machine->block_count; index++) {
        const struct block *block = &machine->blocks[index];
        int payer = block->owner == NOBODY ? first_holder(block) : block->owner;
        if (!block->id || block->device != device)
            continue;
        for (int slot = 0; slot < MOST_HOLDERS; slot++)
            if (block->holders[slot].count &&
                (charges_all || block->holders[slot].process == payer))
                bytes[block->holders[slot].process] += block->size_bytes;
    }
    for (int process = 0; process < MOST_PROCESSES; process++)
        if (bytes[process])
            charges[count++] = (struct charge){machine->pids[process], bytes[process]};
    leave();
    return count;
}

unsigned list_charges(int device, struct charge charges[MOST_PROCESSES]) {
    return list(device, false, charges);
}

unsigned list_holds(int device, struct charge charges[MOST_PROCESSES]) {
    return list(device, true, charges);
}
