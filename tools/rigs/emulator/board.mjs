// A powered board: runs the chip as fast as it can while awake, and in real time while it sleeps.
import { burst } from './burst.mjs';
import { createChip } from './chip.mjs';
import { wireUart } from './pins.mjs';
import { UsbHost } from './usb-host.mjs';

const SLICE_CYCLES = 200_000; // between looks at the sockets
const SHORTEST_NAP_NS = 1e6; // shorter sleeps are skipped, and added to the next nap
const LONGEST_NAP_NS = 1e9;
const BOOT_NS = 100e6; // the sleeps of a boot are skipped
const SAMPLE_CYCLES = 97; // a prime, to stay out of step with loops

export class Board {
  cycles = 0;
  samples = null; // a Map of cycles by address while profiling
  #on = true;
  #nap = null;
  #skippedNs = 0;
  #untilSample = SAMPLE_CYCLES;

  // `events` is as for createChip. With `stock`, rp2040js runs every instruction.
  constructor({ usbPorts, uartPort, events, stock }) {
    this.chip = createChip(events);
    this.host = new UsbHost(this.chip, usbPorts);
    this.pollUart = wireUart(this.chip, uartPort);
    this.stock = stock;
    setImmediate(() => this.#run());
  }

  get on() {
    return this.#on;
  }

  get asleep() {
    return this.#nap !== null;
  }

  switchOff() {
    this.#on = false;
    this.host.plug(false);
    clearTimeout(this.#nap?.timer);
  }

  // Brings the board's clock up to now, and lets it see what has happened outside.
  wake() {
    if (!this.#on) return;
    if (this.#nap) this.#endNap((performance.now() - this.#nap.startMs) * 1e6 - this.#skippedNs);
    this.host.poll();
    this.pollUart();
  }

  #endNap(elapsedNs) {
    clearTimeout(this.#nap.timer);
    this.chip.clock.tick(Math.max(0, Math.min(Math.round(elapsedNs), this.#nap.lengthNs)));
    this.#nap = null;
    this.#skippedNs = 0;
    setImmediate(() => this.#run());
  }

  #run() {
    const { clock, core } = this.chip;
    for (let left = SLICE_CYCLES; left > 0; ) {
      if (!this.#on) return;
      const untilAlarmNs = clock.nextAlarm ? Math.min(clock.nanosToNextAlarm, LONGEST_NAP_NS) : LONGEST_NAP_NS;
      if (!core.waiting) {
        left -= this.#step(untilAlarmNs, left);
      } else if (clock.nanos + untilAlarmNs < BOOT_NS) {
        clock.tick(untilAlarmNs);
      } else if (this.#skippedNs + untilAlarmNs < SHORTEST_NAP_NS) {
        this.#skippedNs += untilAlarmNs;
        clock.tick(untilAlarmNs);
      } else {
        const timer = setTimeout(() => this.#endNap(Infinity), Math.round((this.#skippedNs + untilAlarmNs) / 1e6));
        this.#nap = { timer, startMs: performance.now(), lengthNs: untilAlarmNs };
        return;
      }
    }
    setImmediate(() => this.#run());
  }

  #step(untilAlarmNs, left) {
    const { clock, core, clkSys } = this.chip;
    const cycleNs = 1e9 / clkSys;
    const limit = Math.min(Math.ceil(untilAlarmNs / cycleNs), left, this.samples ? this.#untilSample : left) | 0;
    const cycles = (this.stock ? 0 : burst(core, limit)) || core.executeInstruction();
    this.cycles += cycles;
    if (this.samples && (this.#untilSample -= cycles) <= 0) {
      this.#untilSample += SAMPLE_CYCLES;
      this.samples.set(core.PC, (this.samples.get(core.PC) ?? 0) + SAMPLE_CYCLES);
    }
    clock.tick(cycles * cycleNs);
    return cycles;
  }
}
