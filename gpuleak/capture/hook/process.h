/* This process's life as the hook sees it: its first traced call, forks and exit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts the journal on first use. Returns whether records can be written. */
bool start_journal(void);

uint32_t thread_id(void);

/* Says what this process's journal cannot show. */
void report_gap(const char *code, const char *detail);
