// ROM, flash and RAM in one buffer, each at its own address. The gaps are never touched, so they cost nothing.
export const ROM_BYTES = 0x4000;
export const FLASH = 0x10000000;
export const FLASH_BYTES = 2 * 1024 * 1024;
export const RAM = 0x20000000;
export const RAM_BYTES = 264 * 1024;

export const buffer = new ArrayBuffer(RAM + RAM_BYTES);
export const rom = Buffer.from(buffer, 0, ROM_BYTES);
export const flash = Buffer.from(buffer, FLASH, FLASH_BYTES);
export const ram = Buffer.from(buffer, RAM, RAM_BYTES);
