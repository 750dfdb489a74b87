// A serial port as a loopback socket. While the device is away, connecting is refused; one program holds it.
import net from 'node:net';

const HANDOVER_MS = 200; // a close can arrive just after the next connection

export class Port {
  writes = []; // what the program wrote and the board has yet to take
  #socket = null;
  #server = null;

  constructor(number, onChange) {
    this.number = number;
    this.onChange = onChange;
  }

  get open() {
    return this.#socket !== null;
  }

  get congested() {
    return this.#socket?.writableNeedDrain ?? true;
  }

  offer() {
    this.#server ??= net.createServer({ noDelay: true }, (socket) => this.#accept(socket));
    if (!this.#server.listening) this.#server.listen({ port: this.number, host: '127.0.0.1' });
  }

  get offered() {
    return this.#server?.listening ?? false;
  }

  remove() {
    this.#server?.close();
    this.#socket?.destroy();
    this.#server = this.#socket = null;
    this.writes = [];
  }

  send(bytes) {
    if (bytes.length) this.#socket?.write(bytes);
  }

  // Up to `count` bytes, all from one write.
  take(count) {
    const write = this.writes.shift();
    if (write.length > count) this.writes.unshift(write.subarray(count));
    return write.subarray(0, count);
  }

  #accept(socket, patience = HANDOVER_MS) {
    if (!socket.listenerCount('error')) socket.on('error', () => {}); // 'close' follows
    if (this.#socket || !this.#server) {
      if (patience > 0) setTimeout(() => this.#accept(socket, patience - 5), 5);
      else socket.destroy();
      return;
    }
    this.#socket = socket;
    socket.on('drain', this.onChange);
    socket.on('data', (bytes) => {
      this.writes.push(bytes);
      this.onChange();
    });
    socket.on('close', () => {
      if (this.#socket === socket) this.#socket = null;
      this.onChange();
    });
    this.onChange();
  }
}
