/* Reports a gap for each GPU runtime that is loaded and not traced: after an attach, or because it
 * does not go through the library whose calls the hook knows. */
#pragma once

void note_foreign_runtimes(void);
