/* A program that aborts on a panic never reads these, and on x86-64 they are a tenth of it. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
