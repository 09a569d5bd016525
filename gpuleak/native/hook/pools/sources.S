/* The text of gpuleak/inside/. It travels in the hook, since a container may see no other file. */
    .section .rodata
    .globl inside_loader, inside_modules, inside_modules_end
    .hidden inside_loader, inside_modules, inside_modules_end

inside_loader:
    .incbin "inside/loader.py"
    .byte 0

inside_modules:
    .irp name, hook, pause, classes, buffers, frames, walk, steps, keepers, jax_arrays
    .asciz "\name"
    .incbin "inside/\name\().py"
    .byte 0
    .endr
inside_modules_end:

    .section .note.GNU-stack, "", @progbits
