#include "stacks/hip_calls.h"

#include "stacks/cfi.h"

#include <string.h>

#ifdef __x86_64__
#define HAS_AT(module, address, bytes) has_at(module, address, bytes, sizeof(bytes) - 1)

static bool is_readable(const struct module *module, word address, size_t count) {
    return address &&
           segment_flags(module, address) & segment_flags(module, address + count - 1) & PF_R;
}

static bool has_at(const struct module *module, word address, const char *bytes, size_t count) {
    return is_readable(module, address, count) && !memcmp((const void *)address, bytes, count);
}

/* Where an instruction points that ends here with a displacement. */
static word pointed_at(const struct module *module, word end) {
    int32_t displacement;
    if (!is_readable(module, end - sizeof displacement, sizeof displacement))
        return 0;
    memcpy(&displacement, (const void *)(end - sizeof displacement), sizeof displacement);
    return end + displacement;
}

/* The place in the module's offset table that the call before this address went through. */
static word find_import(const struct module *module, word return_address) {
    if (HAS_AT(module, return_address - 6, "\xff\x15")) /* call *import(%rip) */
        return pointed_at(module, return_address);
    if (!HAS_AT(module, return_address - 5, "\xe8")) /* call stub */
        return 0;
    word stub = pointed_at(module, return_address);
    stub += HAS_AT(module, stub, "\xf3\x0f\x1e\xfa") ? 4 : 0;                   /* endbr64 */
    stub += HAS_AT(module, stub, "\xf2");                                       /* bnd */
    return HAS_AT(module, stub, "\xff\x25") ? pointed_at(module, stub + 6) : 0; /* jmp */
}

word find_missing_hip_call(word inner_pc, word outer_pc) {
    struct module hip;
    struct module caller;
    if (!find_module_at(inner_pc - 1, &hip) || !module_is_named(&hip, "libamdhip64") ||
        !find_module_at(outer_pc - 1, &caller) || caller.headers == hip.headers)
        return 0;
    word import = find_import(&caller, outer_pc);
    word function = import && is_readable(&caller, import, sizeof function) ? *(word *)import : 0;
    bool is_missing =
        segment_flags(&hip, function) & PF_X && function != find_function_start(&hip, inner_pc - 1);
    return is_missing ? function : 0;
}
#else
word find_missing_hip_call(word inner_pc, word outer_pc) {
    (void)inner_pc, (void)outer_pc;
    return 0; /* ROCm is built only for x86-64 */
}
#endif
