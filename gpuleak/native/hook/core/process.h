/* Starts this process's journal, at its first traced call or at an attach. */
#pragma once

#include <stdbool.h>

/* Early, because the program may clear its environment. */
void remember_journal_folder(void);

/* Starts the journal on first use. Returns whether records can be written. */
bool start_journal(void);

/* As it was when the journal started. */
const char *program_path(void);

/* For an attach: a new journal in this folder, or the reason why there will be none. */
bool restart_journal(const char *folder);
void refuse_journal(const char *folder, int reason);

/* Says what this process's journal cannot show. */
void report_gap(const char *code, const char *detail);
