#include "core/own_thread.h"

#include "core/modules.h"

#include <pthread.h>
#include <signal.h>

/* Looked up, because linking them would tie the hook to one release of glibc. */
#define THREAD_FUNCTION(name) ((__typeof__(name) *)find_symbol("", #name))

bool start_own_thread(void *(*run)(void *)) {
    __typeof__(pthread_create) *create = THREAD_FUNCTION(pthread_create);
    __typeof__(pthread_detach) *detach = THREAD_FUNCTION(pthread_detach);
    pthread_t thread;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    bool is_started = create && detach && !create(&thread, NULL, run, NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (is_started)
        detach(thread);
    return is_started;
}
