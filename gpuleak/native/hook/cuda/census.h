#pragma once

/* Records the device memory that the process has already, and then that the census is over. */
void take_census(void);
