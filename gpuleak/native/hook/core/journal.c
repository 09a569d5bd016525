#include "core/journal.h"

#include "core/log.h"
#include "core/resets.h"
#include "core/system.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define STATUS_MAGIC 0x316b61656c757067U /* "gpuleak1" */
#define STATUS_BYTES 4096
#define FIRST_SEGMENT_BYTES ((size_t)4 << 10) /* a short process pays for each page */
#define LARGEST_SEGMENT_BYTES ((size_t)4 << 20)
#define MOST_UNREAD_BYTES ((uint64_t)240 << 20)
#define STOPPED_BY_BACKLOG (-1)
#define STOPPED_BY_DETACH (-2)
#define FIRST_LEASE_NS 5000000000U
#define LANE_COUNT 16
#define POPULATED_BYTES ((size_t)64 << 10)
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* Mapped from the start, so that a failure can be reported when nothing else can be written. */
struct status {
    uint64_t magic;
    uint64_t reduced_bytes; /* written by the reducer */
    uint64_t start_ns, exit_ns, stopped_ns, lost_calls;
    int64_t stop_reason; /* an errno value, or a STOPPED_BY */
    uint64_t lock_shows_life;
    uint64_t lease_ns; /* until when an attached hook records; gpuleak keeps putting it off */
    uint64_t work;
};

/* Threads that meet at one lane move to another, and each lane fills its own segments. */
struct lane {
    _Alignas(128) lock busy; /* processors fetch cache lines in pairs */
    struct record *segment, *next;
    size_t capacity;
};

static char folder[PATH_MAX - 64];

HOT_DATA static struct journal {
    struct status *status;
    bool is_writable, is_contended;
    unsigned segment_count;
    uint64_t segment_bytes, definition_bytes;
    struct lane lanes[LANE_COUNT];
} journal;

static __thread unsigned usual_lane;

/* Growing a file past this limit would raise SIGXFSZ in the program. */
static bool fits_file_limit(uint64_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}

/* Blocks are claimed before they are mapped: a hole on a full disk would raise SIGBUS. */
static bool claim_blocks(int file, size_t size) {
    static const char zeros[STATUS_BYTES];
    if (!fits_file_limit(size))
        return false;
    if (!syscall(SYS_fallocate, file, 0, 0L, size))
        return true;
    if (errno != EOPNOTSUPP && errno != EINTR && errno != ENOSYS)
        return false;
    for (size_t done = 0; done < size;) {
        long written =
            syscall(SYS_pwrite64, file, zeros, sizeof zeros - (done % sizeof zeros), done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : written;
    }
    return true;
}

static int open_in_journal(const char *name, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%.40s", folder, name);
    return open_file(path, flags);
}

static void *map_new_file(const char *name, size_t size, bool locked) {
    int file = open_in_journal(name, O_RDWR | O_CREAT | O_EXCL);
    if (file < 0)
        return NULL;
    if (locked)
        syscall(SYS_flock, file, LOCK_EX);
    void *mapped = MAP_FAILED;
    if (claim_blocks(file, size))
        mapped =
            (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0L);
    int failure = errno;
    close_file(file);
    errno = failure;
    if (mapped == MAP_FAILED)
        return NULL;
    syscall(SYS_madvise, mapped, size, MADV_DONTFORK);
    return mapped;
}

/* The mapping keeps the lock until this program image ends, by exit, signal or exec. */
static bool status_stays_locked(void) {
    int file = open_in_journal("status", O_RDONLY);
    if (file < 0)
        return false;
    bool locked = syscall(SYS_flock, file, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    close_file(file);
    return locked;
}

/* An empty file needs no blocks, so its name can carry the reason even on a full disk. */
void leave_failure_marker(const char *parent, const char *identity, int reason) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.failed-%d", parent, identity, reason);
    int file = open_file(path, O_WRONLY | O_CREAT);
    if (file >= 0)
        close_file(file);
}

bool create_journal(const char *parent, const char *identity) {
    bool made = false;
    /* An exec keeps the identity, so the folder's last part counts the program images. */
    for (unsigned image = 0;; image++) {
        snprintf(folder, sizeof folder, "%s/%s-%u", parent, identity, image);
        made = !syscall(SYS_mkdirat, AT_FDCWD, folder, 0700);
        if (made || errno != EEXIST)
            break;
    }
    struct status *status = made ? map_new_file("status", STATUS_BYTES, true) : NULL;
    if (!status) {
        int reason = errno;
        leave_failure_marker(parent, identity, reason);
        errno = reason;
        return false;
    }
    status->start_ns = now_ns();
    status->lease_ns = status->start_ns + FIRST_LEASE_NS;
    status->lock_shows_life = status_stays_locked();
    STORE(journal.status, status);
    STORE(journal.is_writable, true);
    return true;
}

void publish_journal(void) { STORE(journal.status->magic, STATUS_MAGIC); }

bool journal_is_writable(void) { return LOAD(journal.is_writable); }

static void stop_journal(int reason) {
    if (!journal_is_writable())
        return;
    log_line("recording stops: %s", reason < 0 ? "too much is unread" : strerror(reason));
    STORE(journal.status->stopped_ns, now_ns());
    STORE(journal.status->stop_reason, reason ? reason : EIO);
    STORE(journal.is_writable, false);
}

RARE static bool start_segment(struct lane *lane) {
    size_t size = lane->capacity * sizeof(struct record);
    if (lane->segment)
        syscall(SYS_munmap, lane->segment, size);
    lane->segment = NULL;
    if (size < POPULATED_BYTES)
        size = size ? POPULATED_BYTES : FIRST_SEGMENT_BYTES;
    else
        size *= 4;
    size = size < LARGEST_SEGMENT_BYTES ? size : LARGEST_SEGMENT_BYTES;
    uint64_t total = __atomic_add_fetch(&journal.segment_bytes, size, __ATOMIC_RELAXED);
    if (total - LOAD(journal.status->reduced_bytes) > MOST_UNREAD_BYTES) {
        stop_journal(STOPPED_BY_BACKLOG);
        return false;
    }
    char name[32];
    snprintf(name, sizeof name, "%08u.calls",
             __atomic_add_fetch(&journal.segment_count, 1, __ATOMIC_RELAXED));
    lane->segment = map_new_file(name, size, false);
    if (!lane->segment) {
        stop_journal(errno);
        return false;
    }
    /* Where the file system has large pages, they cost a third as much. */
    if (size >= POPULATED_BYTES)
        syscall(SYS_madvise, lane->segment, size, MADV_HUGEPAGE);
    STORE(lane->next, lane->segment);
    lane->capacity = size / sizeof(struct record);
    return true;
}

static bool has_room(const struct lane *lane) {
    return lane->segment && lane->next < lane->segment + lane->capacity;
}

static struct lane *take_lane(void) {
    for (unsigned tried = 0; tried < LANE_COUNT; tried++) {
        if (try_lock(&journal.lanes[usual_lane].busy))
            return &journal.lanes[usual_lane];
        STORE(journal.is_contended, true);
        usual_lane = (usual_lane + 1) % LANE_COUNT;
    }
    take_lock(&journal.lanes[usual_lane].busy);
    return &journal.lanes[usual_lane];
}

void prefetch_slot(void) {
    struct lane *lane = &journal.lanes[usual_lane];
    __builtin_prefetch(LOAD(lane->next), 1);
}

void append_record(const struct record *record) {
    struct lane *lane = take_lane();
    if (journal_is_writable() && (has_room(lane) || start_segment(lane))) {
        struct record *slot = lane->next;
        STORE(lane->next, slot + 1);
        /* This is cheaper than a fault for each page, but takes a lock that all threads share. */
        if (!((slot - lane->segment) * sizeof *slot % POPULATED_BYTES) &&
            lane->capacity * sizeof *slot >= POPULATED_BYTES && !LOAD(journal.is_contended))
            syscall(SYS_madvise, slot, POPULATED_BYTES, MADV_POPULATE_WRITE);
        size_t mark = sizeof record->call;
        memcpy((char *)slot + mark, (const char *)record + mark, sizeof *record - mark);
        STORE(slot->call, record->call);
    } else {
        count_lost_call();
    }
    drop_lock(&lane->busy);
}

void append_definition(const char *text, size_t length) {
    if (!journal_is_writable())
        return;
    journal.definition_bytes += length;
    int file = fits_file_limit(journal.definition_bytes)
                   ? open_in_journal("definitions", O_WRONLY | O_CREAT | O_APPEND)
                   : -1;
    while (file >= 0 && length) {
        long written = syscall(SYS_write, file, text, length);
        if (written < 0 && errno != EINTR)
            break;
        text += written < 0 ? 0 : written;
        length -= written < 0 ? 0 : written;
    }
    if (length)
        stop_journal(errno);
    if (file >= 0)
        close_file(file);
}

RARE void count_lost_call(void) {
    struct status *status = LOAD(journal.status);
    if (status)
        __atomic_add_fetch(&status->lost_calls, 1, __ATOMIC_RELAXED);
}

void note_orderly_exit(void) {
    struct status *status = LOAD(journal.status);
    if (status)
        STORE(status->exit_ns, now_ns());
}

uint64_t *published_work(void) { return &journal.status->work; }

bool lease_holds(void) { return now_ns() < LOAD(journal.status->lease_ns); }

void close_journal(void) {
    struct status *status = journal.status;
    if (journal_is_writable()) {
        status->stopped_ns = lease_holds() ? now_ns() : LOAD(status->lease_ns);
        STORE(status->stop_reason, STOPPED_BY_DETACH);
    }
    STORE(journal.is_writable, false);
    STORE(journal.status, NULL);
    for (struct lane *lane = journal.lanes; lane < journal.lanes + LANE_COUNT; lane++)
        if (lane->segment)
            syscall(SYS_munmap, lane->segment, lane->capacity * sizeof(struct record));
    if (status)
        syscall(SYS_munmap, status, STATUS_BYTES);
}

static void forget_journal(void) { memset(&journal, 0, sizeof journal); }
RESET_FOR_NEW_JOURNAL(forget_journal);
