#include "stacks/cfi.h"

#include <string.h>

#define MOST_REMEMBERED 8
#define TABLE_ENCODING 0x3b /* DW_EH_PE_datarel | DW_EH_PE_sdata4, which every linker writes */
#define OP_BREG0 0x70
#define OP_DEREF 0x06

struct cursor {
    const uint8_t *at, *end;
};

struct common_entry {
    word code_factor, pc_register;
    int64_t data_factor;
    uint8_t address_encoding;
    bool has_augmentation;
    struct cursor instructions;
};

struct state {
    word base_register;
    bool base_is_saved, base_is_unknown;
    int64_t offset, pc_offset, fp_offset;
};

struct machine {
    const struct common_entry *common;
    struct state now, initial, remembered[MOST_REMEMBERED];
    unsigned depth;
    word location;
};

static word read_bytes(struct cursor *cursor, size_t count) {
    word value = 0;
    memcpy(&value, cursor->at, count);
    cursor->at += count;
    return value;
}

static word read_leb(struct cursor *cursor, bool is_signed) {
    word value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *cursor->at++;
        value |= shift < 64 ? (word)(byte & 0x7f) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && shift < 64 && byte & 0x40 ? value | ~(word)0 << shift : value;
}

static word read_unsigned(struct cursor *cursor) { return read_leb(cursor, false); }
static int64_t read_signed(struct cursor *cursor) { return (int64_t)read_leb(cursor, true); }

/* Reads a value in a DW_EH_PE_ format, without applying what it is relative to. */
static word read_encoded(struct cursor *cursor, uint8_t encoding) {
    switch (encoding & 7) {
    case 1:
        return read_leb(cursor, encoding & 8);
    case 2:
        return read_bytes(cursor, 2);
    case 3:
        return read_bytes(cursor, 4);
    default:
        return read_bytes(cursor, 8);
    }
}

static struct cursor open_entry(const uint8_t *entry) {
    struct cursor cursor = {entry, NULL};
    word length = read_bytes(&cursor, 4);
    cursor.end = cursor.at + length;
    return cursor;
}

static bool read_common_entry(const uint8_t *entry, struct common_entry *common) {
    struct cursor cursor = open_entry(entry);
    cursor.at += 4;
    word version = read_bytes(&cursor, 1);
    const char *augmentation = (const char *)cursor.at;
    cursor.at += strlen(augmentation) + 1;
    common->code_factor = read_unsigned(&cursor);
    common->data_factor = read_signed(&cursor);
    common->pc_register = version == 1 ? read_bytes(&cursor, 1) : read_unsigned(&cursor);
    common->has_augmentation = *augmentation == 'z';
    if (common->has_augmentation) {
        word length = read_unsigned(&cursor);
        struct cursor data = cursor;
        cursor.at += length;
        for (const char *letter = augmentation + 1; *letter; letter++) {
            if (*letter == 'R')
                common->address_encoding = read_bytes(&data, 1);
            else if (*letter == 'P')
                read_encoded(&data, read_bytes(&data, 1));
            else if (*letter == 'L')
                data.at++;
            else if (*letter == 'S')
                return false; /* a signal frame */
        }
    }
    common->instructions = cursor;
    return version <= 3 && (common->has_augmentation || !*augmentation);
}

/* Finds the last function that starts at or before pc, in the module's sorted table. */
static const uint8_t *find_function_entry(const struct module *module, word pc,
                                          word *function_start) {
    const Elf64_Phdr *header = find_header(module, PT_GNU_EH_FRAME);
    if (!header)
        return NULL;
    const uint8_t *index = (const uint8_t *)(module->bias + header->p_vaddr);
    if (index[0] != 1 || index[3] != TABLE_ENCODING)
        return NULL;
    struct cursor cursor = {index + 4, NULL};
    read_encoded(&cursor, index[1]);
    word high = read_encoded(&cursor, index[2]);
    const int32_t (*table)[2] = (const void *)cursor.at;
    word low = 0;
    while (low < high) {
        word middle = (low + high) / 2;
        if ((word)(index + table[middle][0]) <= pc)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    *function_start = (word)(index + table[low - 1][0]);
    return index + table[low - 1][1];
}

/* An offset of 0 stands for "not on the stack". */
static void save_register(struct machine *machine, word number, int64_t factored_offset) {
    int64_t offset = factored_offset * machine->common->data_factor;
    if (number == machine->common->pc_register)
        machine->now.pc_offset = offset;
    else if (number == DWARF_FRAME_POINTER)
        machine->now.fp_offset = offset;
}

static void restore_register(struct machine *machine, word number) {
    if (number == machine->common->pc_register)
        machine->now.pc_offset = machine->initial.pc_offset;
    else if (number == DWARF_FRAME_POINTER)
        machine->now.fp_offset = machine->initial.fp_offset;
}

static void set_base(struct state *state, word number) {
    state->base_register = number;
    state->base_is_saved = state->base_is_unknown = false;
}

/* Compilers emit one expression for ordinary functions: "the word at fp + offset". */
static void set_base_expression(struct state *state, struct cursor *cursor) {
    word length = read_unsigned(cursor);
    struct cursor expression = {cursor->at, cursor->at + length};
    cursor->at += length;
    set_base(state, DWARF_FRAME_POINTER);
    if (read_bytes(&expression, 1) == OP_BREG0 + DWARF_FRAME_POINTER) {
        state->offset = read_signed(&expression);
        state->base_is_saved = *expression.at == OP_DEREF && expression.at + 1 == expression.end;
    }
    state->base_is_unknown = !state->base_is_saved;
}

/* The instructions that name a register and then say where it was saved. */
static void run_register_instruction(struct machine *machine, struct cursor *cursor, uint8_t code) {
    word number = read_unsigned(cursor);
    int64_t offset = 0;
    if (code == 0x05) { /* offset_extended */
        offset = (int64_t)read_unsigned(cursor);
    } else if (code == 0x11) { /* offset_extended_sf */
        offset = read_signed(cursor);
    } else if (code == 0x09 || code == 0x14 || code == 0x15) { /* register, val_offset(_sf) */
        read_unsigned(cursor);
    } else if (code == 0x10 || code == 0x16) { /* expression, val_expression */
        word length = read_unsigned(cursor);
        cursor->at += length;
    }
    save_register(machine, number, offset);
}

static bool run_instruction(struct machine *machine, struct cursor *cursor) {
    struct state *now = &machine->now;
    uint8_t code = read_bytes(cursor, 1);
    uint8_t operand = code & 0x3f;
    switch (code & 0xc0 ? code & 0xc0 : code) {
    case 0x40: /* advance_loc */
        machine->location += operand * machine->common->code_factor;
        return true;
    case 0x02: /* advance_loc1, 2 and 4 */
    case 0x03:
    case 0x04:
        machine->location += read_bytes(cursor, 1U << (code - 2)) * machine->common->code_factor;
        return true;
    case 0x80: /* offset */
        save_register(machine, operand, (int64_t)read_unsigned(cursor));
        return true;
    case 0xc0: /* restore */
        restore_register(machine, operand);
        return true;
    case 0x06: /* restore_extended */
        restore_register(machine, read_unsigned(cursor));
        return true;
    case 0x05:
    case 0x07: /* undefined */
    case 0x08: /* same_value */
    case 0x09:
    case 0x10:
    case 0x11:
    case 0x14:
    case 0x15:
    case 0x16:
        run_register_instruction(machine, cursor, code);
        return true;
    case 0x0a: /* remember_state */
        if (machine->depth == MOST_REMEMBERED)
            return false;
        machine->remembered[machine->depth++] = *now;
        return true;
    case 0x0b: /* restore_state */
        if (!machine->depth)
            return false;
        *now = machine->remembered[--machine->depth];
        return true;
    case 0x0c: /* def_cfa */
        set_base(now, read_unsigned(cursor));
        now->offset = (int64_t)read_unsigned(cursor);
        return true;
    case 0x12: /* def_cfa_sf */
        set_base(now, read_unsigned(cursor));
        now->offset = read_signed(cursor) * machine->common->data_factor;
        return true;
    case 0x0d: /* def_cfa_register */
        set_base(now, read_unsigned(cursor));
        return true;
    case 0x0e: /* def_cfa_offset */
        now->offset = (int64_t)read_unsigned(cursor);
        return true;
    case 0x13: /* def_cfa_offset_sf */
        now->offset = read_signed(cursor) * machine->common->data_factor;
        return true;
    case 0x0f: /* def_cfa_expression */
        set_base_expression(now, cursor);
        return true;
    case 0x2e: /* GNU_args_size */
        read_unsigned(cursor);
        return true;
    default:
        return code == 0x00 || code == 0x2d; /* nop, negate_ra_state */
    }
}

static bool run(struct machine *machine, struct cursor cursor, word pc) {
    while (cursor.at < cursor.end && machine->location <= pc)
        if (!run_instruction(machine, &cursor))
            return false;
    return true;
}

static union rule pack(const struct state *state) {
    union rule rule = {{.offset = (int32_t)state->offset,
                        .pc_slot = (int16_t)(state->pc_offset / 8),
                        .fp_slot = (int16_t)(state->fp_offset / 8)}};
    bool fits = rule.offset == state->offset && rule.pc_slot * 8L == state->pc_offset &&
                rule.fp_slot * 8L == state->fp_offset;
    rule.base = state->pc_offset ? BASE_NONE : BASE_OUTERMOST;
    if (!fits || !rule.pc_slot || state->base_is_unknown)
        return rule;
    if (state->base_register == DWARF_STACK_POINTER)
        rule.base = BASE_SP;
    else if (state->base_register == DWARF_FRAME_POINTER)
        rule.base = state->base_is_saved ? BASE_SAVED_SP : BASE_FP;
    return rule;
}

word find_function_start(const struct module *module, word pc) {
    word start = 0;
    return find_function_entry(module, pc, &start) ? start : 0;
}

union rule find_rule_in(const struct module *module, word pc) {
    const union rule none = {{.base = BASE_NONE}};
    struct common_entry common = {0};
    struct machine machine = {.common = &common};
    const uint8_t *entry = find_function_entry(module, pc, &machine.location);
    if (!entry)
        return none;
    struct cursor cursor = open_entry(entry);
    const uint8_t *origin = cursor.at;
    if (!read_common_entry(origin - read_bytes(&cursor, 4), &common))
        return none;
    read_encoded(&cursor, common.address_encoding);
    if (pc - machine.location >= read_encoded(&cursor, common.address_encoding))
        return none;
    word augmentation_length = common.has_augmentation ? read_unsigned(&cursor) : 0;
    cursor.at += augmentation_length;
    if (!run(&machine, common.instructions, pc))
        return none;
    machine.initial = machine.now;
    return run(&machine, cursor, pc) ? pack(&machine.now) : none;
}
