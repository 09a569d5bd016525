/* This process's life as the hook sees it: its first traced call, forks and exit. */
#pragma once

#include <stdbool.h>

/* Starts the journal on first use. Returns whether records can be written. */
bool start_journal(void);

/* For an attach: a new journal in this folder, or the reason why there will be none. */
bool restart_journal(const char *folder);
void refuse_journal(const char *folder, int reason);

void note_foreign_runtimes(void);

/* Says what this process's journal cannot show. */
void report_gap(const char *code, const char *detail);
