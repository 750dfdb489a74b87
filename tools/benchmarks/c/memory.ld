/* The layout of spikelet.simulator.core.Core, with `decode` first. Variables start as zero: no peer needs more. */
ENTRY(decode)
SECTIONS {
    .text 0x10000000 : { *(.text.decode) *(.text*) *(.rodata*) }
    .bss 0x20000000 : { *(.bss*) *(COMMON) *(.data*) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
