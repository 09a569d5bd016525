#pragma once

/* Adds a definition for each environment variable on the allow-list. */
void define_settings(void);
