#pragma once

/* After an attach, in place of noticing a framework's import. */
void watch_running_python(void);

void wake_watcher(void);
