/* Puts the compiled tc programs into the plugin. */
    .section .rodata
    .globl filter_object, filter_object_size
    .hidden filter_object, filter_object_size
    .balign 8
filter_object:
    .incbin FILTER_OBJECT
1:
    .balign 4
filter_object_size:
    .long 1b - filter_object

    .section .note.GNU-stack, "", %progbits
