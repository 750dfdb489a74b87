// What the board's pins carry: UART0 on a port, and levels and pulses to read back.
const RX_INTERRUPT = 1 << 4;
const BITS_PER_BYTE = 10;
const PWM_FUNCTION = 4;

// Returns a function to call when the port has new bytes. They arrive at the baud rate, and overflow is lost.
export function wireUart(chip, port) {
  const [uart] = chip.uart;
  // Bytes leave at once, so there is no call for rp2040js's transmit interrupt, which never clears.
  uart.checkInterrupts = () => chip.setInterrupt(uart.irq, Boolean(uart.interruptStatus & uart.interruptMask & RX_INTERRUPT));
  uart.onByte = (byte) => port.send(Buffer.of(byte));
  let arriving = false;
  const arrival = chip.clock.createAlarm(() => {
    arriving = false;
    if (port.writes.length) uart.feedByte(port.take(1)[0]);
    poll();
  });
  function poll() {
    if (!uart.enabled || !uart.baudDivider) port.writes = [];
    if (arriving || !port.writes.length) return;
    arriving = true;
    arrival.schedule((1e9 * BITS_PER_BYTE) / uart.baudRate);
  }
  return poll;
}

export function level(chip, pin) {
  const { outputEnable, outputValue } = chip.gpio[pin];
  return outputEnable ? outputValue : null;
}

export function pwm(chip, pin) {
  const { csr, div, cc, top } = chip.pwm.channels[(pin >> 1) & 7];
  if (chip.gpio[pin].functionSelect !== PWM_FUNCTION || !(csr & 1)) return null;
  const compare = pin & 1 ? cc >>> 16 : cc & 0xffff;
  const divider = ((div >> 4) & 0xff || 256) + (div & 15) / 16;
  const sweeps = csr & 2 ? 2 : 1; // phase-correct mode counts up, then down
  const duty = Math.min(1, compare / (top + 1));
  const inverted = csr & (4 << (pin & 1));
  return { hertz: chip.clkSys / (divider * (top + 1) * sweeps), duty: inverted ? 1 - duty : duty };
}
