#include "pools/attaching.h"

#include "pools/imports.h"
#include "pools/recording.h"
#include "pools/watcher.h"

bool redirect_pools_of(const struct module *importer) {
    if (!sees_pools())
        return false;
    bool has_pytorch = replace_imports(importer, pytorch_replacements);
    return replace_imports(importer, rmm_replacements) || has_pytorch;
}

void begin_pools(void) {
    if (sees_pools())
        watch_running_python();
}

void end_pools(void) {
    flush_pools(false);
    discard_blocks();
    wake_watcher();
}
