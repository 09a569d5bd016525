/* Questions about one module. The injector asks them too, of its copies of another process's. */
#include "core/modules.h"
#include "core/symbols.h"

#include <string.h>

bool module_is_named(const struct module *module, const char *file_prefix) {
    const char *slash = strrchr(module->path, '/');
    return !strncmp(slash ? slash + 1 : module->path, file_prefix, strlen(file_prefix));
}

const Elf64_Phdr *find_header(const struct module *module, unsigned type) {
    for (unsigned index = 0; index < module->header_count; index++)
        if (module->headers[index].p_type == type)
            return &module->headers[index];
    return NULL;
}

unsigned segment_flags(const struct module *module, word address) {
    for (unsigned index = 0; index < module->header_count; index++) {
        const Elf64_Phdr *header = &module->headers[index];
        if (header->p_type == PT_LOAD && address - module->bias - header->p_vaddr < header->p_memsz)
            return header->p_flags | PF_R;
    }
    return 0;
}

void *symbol_in(const struct module *module, const char *name) {
    const Elf64_Phdr *dynamic = find_header(module, PT_DYNAMIC);
    if (!dynamic)
        return NULL;
    return module_symbol(module->bias, (const Elf64_Dyn *)(module->bias + dynamic->p_vaddr), name);
}
