#pragma once

/* Follows the pools of the modules that are loaded now, if librmm is among them. */
void follow_rmm(void);
