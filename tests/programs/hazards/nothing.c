/* Uses no GPU. It is also built static, and as a library under a foreign runtime's name. */
#include <stdio.h>

int main(void) { return puts("ran") < 0; }
