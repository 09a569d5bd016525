#include "stacks/python_threads.h"

#include "core/resets.h"
#include "core/system.h"

#include <limits.h>
#include <pthread.h>

#define NO_KEY ((pthread_key_t)PTHREAD_KEYS_MAX)

/* Python's two functions are cold at each block. The C library's, where they end, is not. */
HOT_DATA static struct {
    __typeof__(pthread_getspecific) *value_at; /* only while Python is sure to run */
    pthread_key_t key;
    int (*is_initialised)(void);
    const char *(*state)(void);
} threads = {.key = NO_KEY};

bool find_python_threads(const struct module *module) {
    threads.is_initialised = symbol_in(module, "Py_IsInitialized");
    threads.state = symbol_in(module, "PyGILState_GetThisThreadState");
    return threads.is_initialised && threads.state;
}

void note_python_running(void) { STORE(threads.value_at, find_symbol("", "pthread_getspecific")); }
void note_python_exiting(void) { STORE(threads.value_at, NULL); }

/* An extension may keep the state too, but under a key that was made later. */
RARE static void find_key(__typeof__(pthread_getspecific) *value_at, const char *state) {
    pthread_key_t key = 0;
    while (key < NO_KEY && value_at(key) != state)
        key++;
    STORE(threads.key, key);
}

__attribute__((noinline)) static const char *ask_python(__typeof__(pthread_getspecific) *value_at) {
    const char *state = threads.is_initialised() ? threads.state() : NULL;
    if (state && value_at)
        find_key(value_at, state);
    return state;
}

const char *python_thread_state(void) {
    __typeof__(pthread_getspecific) *value_at = LOAD(threads.value_at);
    const char *state = USUALLY(value_at) ? value_at(LOAD(threads.key)) : NULL;
    return USUALLY(state) ? state : ask_python(value_at);
}

/* Python makes its key anew in a child. */
static void forget_key(void) { threads.key = NO_KEY; }
RESET_AFTER_FORK(forget_key);
