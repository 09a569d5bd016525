/* What each file must forget, and when. It says so itself, so that no file need know them all. */
#pragma once

typedef void reset(void);

/* The linker gathers a section's entries from all files, and names its two ends. */
#define RESET_IN(list, function)                                                                   \
    static reset *const function##_in_##list __attribute__((used, section(#list))) = function

#define RUN_RESETS(list)                                                                           \
    do {                                                                                           \
        __attribute__((visibility("hidden"))) extern reset *const __start_##list[],                \
            *const __stop_##list[];                                                                \
        for (reset *const *each = __start_##list; each < __stop_##list; each++)                    \
            (*each)();                                                                             \
    } while (0)

/* Before a new journal: in a forked child, and at each attach. No other thread records then. */
#define RESET_FOR_NEW_JOURNAL(function) RESET_IN(new_journal_resets, function)
/* In a forked child only, before those. Its other threads are gone, with the locks that they held.
 */
#define RESET_AFTER_FORK(function) RESET_IN(fork_resets, function)
/* After a library was unloaded, since addresses in it may now be another's. */
#define RESET_AFTER_UNLOAD(function) RESET_IN(unload_resets, function)
/* When the hook is loaded. A second constructor would cost the first its arguments under LTO. */
#define RESET_AT_LOAD(function) RESET_IN(load_resets, function)
