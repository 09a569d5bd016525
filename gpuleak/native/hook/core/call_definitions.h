/* Describes the traced libraries and calls in the journal, so that no later stage need know them.
 */
#pragma once

/* Between begin_definitions and end_definitions. */
void define_calls(void);
