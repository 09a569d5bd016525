/* Brings a running process's calls to the hook, by changing pointers and never code. */
#pragma once

#include <stdbool.h>

/* Finds the slots that the driver's stubs call through, which also catch pointers that were cached
 * long ago. For a call whose stub is not understood, it finds the modules' imports and static
 * pointers instead. Returns whether there is anything to redirect. It changes only pools' imports,
 * which do nothing until the session opens. */
bool plan_driver_redirects(bool with_guards);

/* Carries that out, once there is a journal. */
void redirect_driver(void);

/* Every module's imports of the other libraries' calls. Call again as modules are loaded. */
void redirect_imports(void);

/* The name of a driver call whose slot someone else has since changed, or NULL. */
const char *find_lost_redirect(void);

/* Why not every call that needs a guard passes it, or NULL. */
const char *find_unguarded_call(void);

/* Takes no lock, so a forked child can call it too. While closes are owed, the driver's closes and
 * the ends of its contexts stay redirected. */
void undo_redirects(bool owes_closes);

/* Lets the modules that were changed be unloaded again. */
void release_modules(void);
