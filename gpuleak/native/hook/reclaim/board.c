#include "reclaim/board.h"

#include "core/log.h"
#include "core/resets.h"
#include "core/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>

#define BOARD_BYTES ((size_t)2 << 20) /* as in system/reclaim_board.py */
#define PATTERN_BYTES 4096
#define MOST_HOLDERS 1024
#define WINDOW 64 /* how many places a handle's listing may be in */
#define LONGEST_WAIT_NS (3000 * MILLISECOND_NS)
#define UNTOLD_NUMBER UINT64_MAX /* no lock can be asked about there */
#define POLL_NS 200000

struct board {
    char patterns[PATTERN_BYTES];
    word last_process, unlisted, closed;
    uint32_t request, unanswered_request;
    struct holder_entry {
        word process;
        uint32_t answered;
    } holders[MOST_HOLDERS];
    struct listing listings[];
};

#define LISTING_COUNT ((BOARD_BYTES - sizeof(struct board)) / sizeof(struct listing))

static char path[PATH_MAX];
/* Its addresses stay taken after an attach, so that a late reader finds zeros and does not fault.
 */
static struct board *board;
static word own_number; /* 0 if no one could tell this process's death */
static struct holder_entry *own_entry;

static void forget_board(void) {
    board = NULL;
    own_entry = NULL;
    own_number = 0;
}
RESET_AFTER_FORK(forget_board);

#define ADD(place) __atomic_add_fetch(&(place), 1, __ATOMIC_SEQ_CST)

static bool replace(word *place, word from, word to) { // NOLINT(readability-non-const-parameter)
    return __atomic_compare_exchange_n(place, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static struct flock lock_of(word process) {
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)process, .l_len = 1};
}

/* F_WRLCK, F_UNLCK, or -1 if that cannot be told. */
static int state_of_lock(word process) {
    struct flock asked = lock_of(process);
    int file = open_file(path, O_RDONLY);
    if (file < 0)
        return -1;
    bool is_answered = !syscall(SYS_fcntl, file, F_OFD_GETLK, &asked);
    close_file(file);
    return is_answered ? asked.l_type : -1;
}

bool has_died(word process) { return process && state_of_lock(process) == F_UNLCK; }

bool has_board(const char *folder) {
    char wanted[PATH_MAX];
    snprintf(wanted, sizeof wanted, "%s/reclaim", folder);
    return !access(wanted, F_OK);
}

bool join_board(const char *folder) {
    snprintf(path, sizeof path, "%s/reclaim", folder);
    int file = open_file(path, O_RDWR);
    if (file < 0)
        return false;
    void *mapped = MAP_FAILED;
    errno = EINVAL;
    if (syscall(SYS_lseek, file, 0L, SEEK_END) == BOARD_BYTES)
        mapped = (void *)syscall(SYS_mmap, board, BOARD_BYTES, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | (board ? MAP_FIXED : 0), file, 0L);
    int failure = errno;
    if (mapped != MAP_FAILED) {
        syscall(SYS_madvise, mapped, BOARD_BYTES, MADV_DONTFORK);
        board = mapped;
        own_number = ADD(board->last_process);
        struct flock wanted = lock_of(own_number);
        syscall(SYS_fcntl, file, F_OFD_SETLK, &wanted);
    }
    close_file(file);
    /* The mapping keeps the lock until this program image ends, on most file systems. */
    if (mapped != MAP_FAILED && state_of_lock(own_number) != F_WRLCK) {
        log_line("the board keeps no lock, so this process's death will not be seen");
        own_number = 0;
    }
    errno = failure;
    return mapped != MAP_FAILED;
}

void leave_board(void) {
    syscall(SYS_mmap, board, BOARD_BYTES, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0L);
}

const char *holder_patterns(void) { return board->patterns; }

static struct listing *place_for(word key, unsigned index) {
    return &board->listings[(key % (LISTING_COUNT - WINDOW)) + index];
}

struct listing *find_listing(word key) {
    for (unsigned index = 0; index < WINDOW; index++) {
        struct listing *place = place_for(key, index);
        if (LOAD(place->key) == key)
            return place;
    }
    return NULL;
}

static struct listing *claim_place(word key) {
    for (unsigned index = 0; index < WINDOW; index++) {
        struct listing *place = place_for(key, index);
        if (replace(&place->key, 0, key)) {
            STORE(place->owner, own_number);
            return place;
        }
    }
    return NULL;
}

struct listing *list_handle(word key) {
    struct listing *listing = claim_place(key);
    if (listing)
        return listing;
    /* What the dead leave behind stays listed unless a holder cares. */
    for (unsigned index = 0; index < WINDOW; index++) {
        struct listing *place = place_for(key, index);
        word owner = LOAD(place->owner);
        if (has_died(owner))
            unlist_handle_of_dead(place, owner);
    }
    return claim_place(key);
}

/* The owner goes first, so that a place's next key is never seen with its last one's owner. */
static void unlist(struct listing *listing, word owner) {
    if (replace(&listing->owner, owner, 0)) {
        STORE(listing->key, 0);
        ADD(board->unlisted);
    }
}

void unlist_own_handle(struct listing *listing, word key) {
    if (LOAD(listing->key) == key)
        unlist(listing, own_number);
}

void list_for_good(struct listing *listing, word key) {
    if (LOAD(listing->key) == key)
        replace(&listing->owner, own_number, 0);
}

void unlist_handle_of_dead(struct listing *listing, word owner) { unlist(listing, owner); }

word unlisted_count(void) { return LOAD(board->unlisted); }
word closed_count(void) { return LOAD(board->closed); }
void count_close(void) { ADD(board->closed); }

static bool is_before(uint32_t request, uint32_t other) { return (int32_t)(request - other) < 0; }

static void await_answer(struct holder_entry *holder, uint32_t request, uint64_t deadline_ns) {
    word process = LOAD(holder->process);
    /* One that let a request time out may be stopped, and is waited for once it answers again. */
    if (!process || is_before(LOAD(holder->answered), LOAD(board->unanswered_request)))
        return;
    while (is_before(LOAD(holder->answered), request) && LOAD(holder->process) == process) {
        if (has_died(process))
            replace(&holder->process, process, 0);
        if (now_ns() > deadline_ns) {
            STORE(board->unanswered_request, request);
            return;
        }
        pause_ns(POLL_NS);
    }
}

bool ask_holders(word closes_before) {
    uint32_t request = ADD(board->request);
    wake_holders();
    uint64_t deadline_ns = now_ns() + LONGEST_WAIT_NS;
    for (unsigned index = 0; index < MOST_HOLDERS; index++)
        await_answer(&board->holders[index], request, deadline_ns);
    return closed_count() != closes_before;
}

uint32_t enlist_as_holder(void) {
    for (unsigned index = 0; !LOAD(own_entry) && index < 2 * MOST_HOLDERS; index++) {
        struct holder_entry *holder = &board->holders[index % MOST_HOLDERS];
        word process = LOAD(holder->process);
        if ((!process || (index >= MOST_HOLDERS && has_died(process))) &&
            replace(&holder->process, process, own_number ? own_number : UNTOLD_NUMBER))
            STORE(own_entry, holder);
    }
    uint32_t request = newest_request();
    answer_request(request);
    return request;
}

void resign_as_holder(void) {
    struct holder_entry *holder = __atomic_exchange_n(&own_entry, NULL, __ATOMIC_ACQ_REL);
    if (holder)
        STORE(holder->process, 0);
}

uint32_t newest_request(void) { return LOAD(board->request); }

void await_request(uint32_t known, long most_ns) {
    struct timespec most = {0, most_ns};
    if (syscall(SYS_futex, &board->request, FUTEX_WAIT, known, &most) && errno != EAGAIN &&
        errno != ETIMEDOUT)
        pause_ns(most_ns);
}

void wake_holders(void) { syscall(SYS_futex, &board->request, FUTEX_WAKE, INT_MAX); }

void answer_request(uint32_t request) {
    struct holder_entry *holder = LOAD(own_entry);
    if (holder)
        STORE(holder->answered, request);
}
