// An RP2040 as it powers up, with what rp2040js lacks: writable flash, faults, and a USB controller that can
// leave the bus.
import { registers } from './burst.mjs';
import { bootRom, Simulator } from './installed.mjs';
import { FLASH, FLASH_BYTES, flash, ram, rom } from './memory.mjs';
import { UsbController } from './usb-controller.mjs';

const BREAKPOINT = 0xbe00;
const FLASH_ROUTINES = ['RE', 'RP']; // the boot ROM's tags for erasing and programming a range
const USB_REGISTERS = 0x50110;
const WATCHDOG = 0x40058;

// rp2040js has no second core, and complains here each time that the firmware looks for it.
console.warn = () => {};

// `events` has fault(text), reset(), and flashOperation({ offset, erase, data }), which may veto it.
export function createChip(events) {
  const chip = new Simulator().rp2040;
  shareMemory(chip);
  reportFaults(chip, events);
  trapFlashRoutines(chip, events);
  chip.usbCtrl = chip.peripherals[USB_REGISTERS] = new UsbController(chip);
  chip.peripherals[WATCHDOG].onWatchdogTrigger = events.reset;
  chip.core.PC = FLASH;
  return chip;
}

function shareMemory(chip) {
  const view = ({ buffer, byteOffset, length }) => new DataView(buffer, byteOffset, length);
  rom.set(bootRom);
  ram.fill(0);
  chip.bootrom = new Uint32Array(rom.buffer, 0, rom.length / 4);
  chip.core.reset();
  Object.assign(chip, { flash, flashView: view(flash), sram: ram, sramView: view(ram) });
  registers.set(chip.core.registers);
  chip.core.registers = registers;
}

function reportFaults(chip, { fault }) {
  const warn = (_, text) => text.includes('not implemented yet') && fault('an instruction that the Cortex-M0+ lacks');
  chip.logger = { debug() {}, info() {}, error() {}, warn };
  for (const size of [1, 2, 4]) {
    const [read, write] = [`readUint${8 * size}`, `writeUint${8 * size}`];
    const check = (address) => address % size && fault(`an unaligned access to 0x${(address >>> 0).toString(16)}`);
    chip.core[read] = (address) => {
      check(address);
      return chip[read](address);
    };
    chip.core[write] = (address, value) => {
      check(address);
      // rp2040js would let a stray store change ROM or flash.
      if (address >>> 0 >= FLASH + FLASH_BYTES) chip[write](address, value);
    };
  }
}

function trapFlashRoutines(chip, events) {
  const routines = new Map();
  for (let entry = rom.readUInt16LE(0x14); rom.readUInt16LE(entry); entry += 4) {
    const tag = rom.toString('latin1', entry, entry + 2);
    if (FLASH_ROUTINES.includes(tag)) routines.set(rom.readUInt16LE(entry + 2) & ~1, tag);
  }
  for (const address of routines.keys()) rom.writeUInt16LE(BREAKPOINT, address);
  chip.onBreak = () => {
    const tag = routines.get(chip.core.PC - 2);
    if (!tag) return events.fault('a breakpoint or an undefined instruction');
    const [offset, second, third] = registers;
    const erase = tag === 'RE';
    const data = erase ? Buffer.alloc(second, 0xff) : Buffer.alloc(third).map((_, i) => chip.readUint8(second + i));
    // Programming can only clear bits.
    if (!erase) data.forEach((byte, i) => (data[i] = byte & flash[offset + i]));
    if (events.flashOperation({ offset, erase, data })) flash.set(data, offset);
    chip.core.PC = chip.core.LR & ~1;
  };
}
