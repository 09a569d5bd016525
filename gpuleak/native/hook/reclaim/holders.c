#include "reclaim/holders.h"

#include "core/modules.h"
#include "core/system.h"
#include "stacks/unwind.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

static bool passes_calls_on(const struct module *module) {
    return module_is_named(module, "libcuda.so") || module_is_named(module, "libcudart") ||
           segment_flags(module, (word)direct_entries);
}

static bool find_calling_module(struct frame caller, struct module *found) {
    if (!find_module_at(caller.pc - 1, found))
        return false;
    if (!passes_calls_on(found))
        return true;
    word pcs[MOST_FRAMES];
    word sps[MOST_FRAMES];
    unsigned count = unwind(caller, pcs, sps);
    for (unsigned index = 1; index < count && find_module_at(pcs[index] - 1, found); index++)
        if (!passes_calls_on(found))
            return true;
    return false;
}

struct holder find_holder(struct frame caller, const char *patterns) {
    struct holder holder = {.id = 1};
    struct module module;
    char path[PATH_MAX] = "";
    if (!find_calling_module(caller, &module) ||
        (!*module.path && readlink("/proc/self/exe", path, sizeof path - 1) <= 0))
        return holder;
    const char *name = *module.path ? module.path : path;
    const char *slash = strrchr(name, '/');
    name = slash ? slash + 1 : name;
    for (const char *letter = name; *letter; letter++)
        holder.id = mix(holder.id, (unsigned char)*letter) | 1;
    for (const char *pattern = patterns; pattern && *pattern; pattern += strlen(pattern) + 1)
        holder.is_allowed |= !fnmatch(pattern, name, 0);
    return holder;
}
