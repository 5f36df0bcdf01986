ENTRY(_start)

SECTIONS {
    /* The stack is the 64 KiB below the code. */
    . = 0x10000;
    stack_top = .;
    .text : { KEEP(*(.text.start)) *(.text*) }
    .rodata : { *(.rodata*) }
    .data ALIGN(4096) : { *(.data*) }
    .bss ALIGN(4) : { bss_start = .; *(.bss* COMMON) . = ALIGN(4); bss_end = .; }
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .note*) }
}
