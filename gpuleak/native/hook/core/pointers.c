#include "core/pointers.h"

#include "core/entry.h"
#include "core/system.h"

#include <sys/mman.h>

void exchange_pointer(void **place, bool is_protected, void *from, void *to) {
    word page_bytes = getpagesize();
    word page = (word)place & -page_bytes;
    if (is_protected && syscall(SYS_mprotect, page, page_bytes, PROT_READ | PROT_WRITE))
        return;
    __atomic_compare_exchange_n(place, &from, to, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    if (is_protected)
        syscall(SYS_mprotect, page, page_bytes, PROT_READ);
}
