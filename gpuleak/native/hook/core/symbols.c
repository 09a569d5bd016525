#include "core/symbols.h"

#include <stddef.h>

#define HIDDEN_VERSION 0x8000

struct symbol_table {
    const Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *sysv_hash;
    const Elf64_Rela *relocations[2]; /* of calls, and of data */
    size_t relocation_bytes[2];
};

bool same_text(const char *left, const char *right) {
    while (*left && *left == *right)
        left++, right++;
    return *left == *right;
}

static struct symbol_table read_table(word bias, const Elf64_Dyn *dynamic) {
    struct symbol_table table = {0};
    for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++) {
        /* The loader relocates these entries in place, except where they are read-only. */
        word value = dynamic->d_un.d_ptr;
        const void *address = (const void *)(value < bias ? value + bias : value);
        if (dynamic->d_tag == DT_SYMTAB)
            table.symbols = address;
        else if (dynamic->d_tag == DT_STRTAB)
            table.names = address;
        else if (dynamic->d_tag == DT_VERSYM)
            table.versions = address;
        else if (dynamic->d_tag == DT_GNU_HASH)
            table.gnu_hash = address;
        else if (dynamic->d_tag == DT_HASH)
            table.sysv_hash = address;
        else if (dynamic->d_tag == DT_JMPREL || dynamic->d_tag == DT_RELA)
            table.relocations[dynamic->d_tag == DT_RELA] = address;
        else if (dynamic->d_tag == DT_PLTRELSZ || dynamic->d_tag == DT_RELASZ)
            table.relocation_bytes[dynamic->d_tag == DT_RELASZ] = value;
    }
    return table;
}

static bool defines(const struct symbol_table *table, uint32_t index, const char *name) {
    const Elf64_Sym *symbol = &table->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC &&
           !(table->versions && table->versions[index] & HIDDEN_VERSION) &&
           same_text(table->names + symbol->st_name, name);
}

static uint32_t search_gnu_hash(const struct symbol_table *table, const char *name) {
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = (hash * 33) + (unsigned char)*letter;
    uint32_t bucket_count = table->gnu_hash[0];
    uint32_t first_hashed = table->gnu_hash[1];
    const uint32_t *buckets = table->gnu_hash + 4 + ((size_t)table->gnu_hash[2] * 2);
    const uint32_t *chain = buckets + bucket_count;
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    for (; index && index >= first_hashed; index++) {
        if (defines(table, index, name))
            return index;
        if (chain[index - first_hashed] & 1)
            break;
    }
    return 0;
}

static uint32_t search_all(const struct symbol_table *table, const char *name) {
    uint32_t symbol_count = table->sysv_hash ? table->sysv_hash[1] : 0;
    for (uint32_t index = 1; index < symbol_count; index++)
        if (defines(table, index, name))
            return index;
    return 0;
}

void *module_symbol(word bias, const Elf64_Dyn *dynamic, const char *name) {
    struct symbol_table table = read_table(bias, dynamic);
    if (!table.symbols || !table.names)
        return NULL;
    uint32_t index = table.gnu_hash ? search_gnu_hash(&table, name) : search_all(&table, name);
    return index ? (void *)(bias + table.symbols[index].st_value) : NULL;
}

void visit_imports(word bias, const Elf64_Dyn *dynamic, import_visitor *visit, void *data) {
    struct symbol_table table = read_table(bias, dynamic);
    for (unsigned part = 0; table.symbols && table.names && part < 2; part++) {
        const Elf64_Rela *each = table.relocations[part];
        for (size_t left = each ? table.relocation_bytes[part] / sizeof *each : 0; left--; each++) {
            unsigned type = ELF64_R_TYPE(each->r_info);
            if (type == CALL_RELOCATION || type == ADDRESS_RELOCATION)
                visit(table.names + table.symbols[ELF64_R_SYM(each->r_info)].st_name,
                      (void **)(bias + each->r_offset), data);
        }
    }
}

bool is_part_of_libc(const char *file) {
    for (const char *letter = file; *letter; letter++)
        if (*letter == '/')
            file = letter + 1;
    return same_text(file, "libc.so.6") || same_text(file, "libdl.so.2") ||
           same_text(file, "libpthread.so.0");
}

void *symbol_after_hook(const char *name) {
    bool past_hook = false;
    for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next) {
        void *found = past_hook ? module_symbol(module->l_addr, module->l_ld, name) : NULL;
        if (found)
            return found;
        past_hook |= module->l_ld == _DYNAMIC;
    }
    return libc_symbol(name);
}

void *libc_symbol(const char *name) {
    for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next) {
        void *found = is_part_of_libc(module->l_name)
                          ? module_symbol(module->l_addr, module->l_ld, name)
                          : NULL;
        if (found)
            return found;
    }
    return NULL;
}
