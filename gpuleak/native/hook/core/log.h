/* The hook's lines in the file that GPULEAK_LOG names. gpuleak makes the file; the hook only adds.
 */
#pragma once

void log_to(const char *path);

/* Does nothing without a log, and keeps errno. */
__attribute__((cold, format(printf, 1, 2))) void log_line(const char *format, ...);
