/* The board: a file that a node's processes map, to tell each other which handles still have an
 * owner, and to ask for memory. gpuleak makes it, zeroed but for the patterns at its start. */
#pragma once

#include "core/entry.h"

#include <stdbool.h>

/* The digest of a handle whose memory its owner still has, and that owner's number. */
struct listing {
    word key, owner;
};

bool has_board(const char *folder);
/* Maps the board in that folder, and takes the lock that shows that this process lives. */
bool join_board(const char *folder);
/* The caller has made sure that no listing names this process any more. */
void leave_board(void);

/* File names of the modules whose mappings may be closed: strings in a row, up to an empty one. */
const char *holder_patterns(void);

struct listing *find_listing(word key);
/* NULL if there is no room. Such a handle is never reclaimed. */
struct listing *list_handle(word key);
void unlist_own_handle(struct listing *listing, word key);
/* It stays listed whatever becomes of this process. */
void list_for_good(struct listing *listing, word key);
void unlist_handle_of_dead(struct listing *listing, word owner);
/* Changes whenever a handle is unlisted. */
word unlisted_count(void);

/* False unless the kernel says so. */
bool has_died(word process);

/* For a process that is out of memory: waits a bounded time until each holder has done what it can.
 * Returns whether any mapping was closed since `closes_before`. */
bool ask_holders(word closes_before);
word closed_count(void);
void count_close(void);

/* For a holder's thread. Requests are numbered, and an answer holds for the earlier ones too. */
uint32_t enlist_as_holder(void); /* returns the request that counts as answered */
void resign_as_holder(void);
uint32_t newest_request(void);
void await_request(uint32_t known, long most_ns);
void wake_holders(void);
void answer_request(uint32_t request);
