/* Notices the GPU runtimes that the hook does not trace. */
#pragma once

/* Reports a gap for each that is loaded, once a journal. */
void note_foreign_runtimes(void);
