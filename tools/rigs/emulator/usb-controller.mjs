// The RP2040's USB controller in device mode (datasheet, section 4.1), with one method for each thing that a
// host can do on the bus. It stands in for rp2040js's, which cannot wait for a host that is not reading, and
// sends the two halves of a double buffer in the wrong order. There are no start-of-frame interrupts.
import { BasePeripheral } from './installed.mjs';

const IRQ = 5;
const SIE_CTRL = 0x4c, SIE_STATUS = 0x50, BUFF_STATUS = 0x58, EP_ABORT = 0x60, EP_ABORT_DONE = 0x64;
const INTR = 0x8c, INTE = 0x90, INTS = 0x98;
const PULLUP = 1 << 16;
const BUS_RESET = 1 << 19, SETUP_RECEIVED = 1 << 17;
const IDLE_BUS = (1 << 16) | (1 << 2) | 1; // connected, line state J, powered

const BUFFER_CONTROLS = 0x80, ENDPOINT_0_BUFFER = 0x100, DOUBLE_BUFFERED = 1 << 30;
const FULL = 1 << 15, STALL = 1 << 11, AVAILABLE = 1 << 10, LENGTH = 0x3ff;

export const IN = 0x80;

// An endpoint address's place in the controller's tables: IN 0, OUT 0, IN 1, ...
const slot = (endpoint) => 2 * (endpoint & 15) + (endpoint & IN ? 0 : 1);

export class UsbController extends BasePeripheral {
  onPullUp = () => {};
  onBufferControl = () => {};
  #registers = new Int32Array(1024);

  constructor(chip) {
    super(chip, 'USB');
    this.memory = Buffer.from(chip.usbDPRAM.buffer);
  }

  readUint32(offset) {
    const value = this.#registers[(offset & 0xfff) >> 2];
    if (offset === SIE_STATUS) return value | IDLE_BUS;
    if (offset === EP_ABORT_DONE) return this.readUint32(EP_ABORT);
    if (offset === INTS) return this.readUint32(INTR) & this.readUint32(INTE);
    if (offset !== INTR) return value;
    const status = this.readUint32(SIE_STATUS);
    const buffers = this.readUint32(BUFF_STATUS);
    return (status & SETUP_RECEIVED ? 1 << 16 : 0) | (status & BUS_RESET ? 1 << 12 : 0) | (buffers ? 1 << 4 : 0);
  }

  writeUint32(offset, value) {
    const before = this.#registers[offset >> 2];
    const clears = offset === SIE_STATUS || offset === BUFF_STATUS;
    this.#set(offset, clears ? before & ~this.rawWriteValue : value);
    if (offset === SIE_CTRL && (before ^ value) & PULLUP) this.onPullUp(Boolean(value & PULLUP));
  }

  DPRAMUpdated(offset) {
    if (offset >= BUFFER_CONTROLS && offset < ENDPOINT_0_BUFFER) this.onBufferControl();
  }

  get pulledUp() {
    return Boolean(this.readUint32(SIE_CTRL) & PULLUP);
  }

  reset() {
    this.#raise(SIE_STATUS, BUS_RESET);
  }

  setup(packet) {
    this.memory.set(packet);
    this.memory.fill(0, BUFFER_CONTROLS, BUFFER_CONTROLS + 8);
    this.#raise(SIE_STATUS, SETUP_RECEIVED);
  }

  stalled(endpoint) {
    return Boolean(this.#control(endpoint) & STALL);
  }

  ready(endpoint) {
    return (this.#control(endpoint) & (AVAILABLE | STALL)) === AVAILABLE;
  }

  // The one or two packets that wait on a ready IN endpoint.
  receive(endpoint) {
    const control = this.#control(endpoint);
    const double = endpoint !== IN && this.#layout(endpoint) & DOUBLE_BUFFERED;
    const packets = (double ? [control, control >>> 16] : [control]).map((half, index) => {
      const start = this.#buffer(endpoint) + 64 * index;
      return Buffer.from(this.memory.subarray(start, start + (half & LENGTH)));
    });
    this.#complete(endpoint, control & ~((AVAILABLE | FULL) * 0x10001));
    return packets;
  }

  send(endpoint, packet) {
    this.memory.set(packet, this.#buffer(endpoint));
    this.#complete(endpoint, (this.#control(endpoint) & ~(AVAILABLE | LENGTH)) | FULL | packet.length);
  }

  #control(endpoint) {
    return this.memory.readInt32LE(BUFFER_CONTROLS + 4 * slot(endpoint));
  }

  #layout(endpoint) {
    return this.memory.readInt32LE(4 * slot(endpoint));
  }

  #buffer(endpoint) {
    return endpoint & 15 ? this.#layout(endpoint) & 0xffc0 : ENDPOINT_0_BUFFER;
  }

  #complete(endpoint, control) {
    this.memory.writeInt32LE(control, BUFFER_CONTROLS + 4 * slot(endpoint));
    this.#raise(BUFF_STATUS, 1 << slot(endpoint));
  }

  #raise(offset, bits) {
    this.#set(offset, this.#registers[offset >> 2] | bits);
  }

  #set(offset, value) {
    this.#registers[offset >> 2] = value;
    this.rp2040.setInterrupt(IRQ, this.readUint32(INTS) !== 0);
  }
}
