#include "attach/static_pointers.h"

#include "core/system.h"

#include <linux/futex.h>

#define PAGE_BYTES 4096
#define MOST_SEARCHED_BYTES ((word)64 << 20) /* the rest of a segment is a program's own arrays */

/* Has the kernel add 0 to it, atomically. */
static bool takes_a_write(word address) {
    int unused = 0;
    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0L, address,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static void search(word start, word end, word lowest, word highest, pointer_visitor *visit) {
    for (word page = start & ~(word)(PAGE_BYTES - 1); page < end; page += PAGE_BYTES) {
        word values[PAGE_BYTES / sizeof(word)];
        /* The program may have protected any of its pages. */
        if (!read_safely(page, values, sizeof values))
            continue;
        for (size_t index = 0; index < COUNT_OF(values); index++) {
            word place = page + (index * sizeof(word));
            /* What the loader protected can be opened for a moment. */
            if (values[index] >= lowest && values[index] <= highest && place >= start &&
                place < end && (!is_writable(place) || takes_a_write(place)))
                visit((void **)place, (void *)values[index]);
        }
    }
}

void visit_static_pointers(const struct module *module, word lowest, word highest,
                           pointer_visitor *visit) {
    for (unsigned index = 0; index < module->header_count; index++) {
        const Elf64_Phdr *header = &module->headers[index];
        word start = module->bias + header->p_vaddr;
        word size = header->p_memsz < MOST_SEARCHED_BYTES ? header->p_memsz : MOST_SEARCHED_BYTES;
        if (header->p_type == PT_LOAD && header->p_flags & PF_W)
            search(start, start + size, lowest, highest, visit);
    }
}
