// Runs everyday Thumb instructions on plain memory many times faster than rp2040js, at its prices.
// It stops, changing nothing, at any other: peripherals, unaligned access and exceptions stay with rp2040js.
import * as memory from './memory.mjs';

const { FLASH, FLASH_BYTES, RAM, RAM_BYTES, ROM_BYTES } = memory;
const bytes = new Uint8Array(memory.buffer);
const halves = new Uint16Array(memory.buffer);
const words = new Int32Array(memory.buffer);
const r = new Int32Array(16);
const flags = new Int32Array(3); // the last result, which gives N and Z; C; V

export const registers = new Uint32Array(r.buffer);

const writable = (address) => (address - RAM) >>> 0 < RAM_BYTES;
const readable = (address) =>
  (address - RAM) >>> 0 < RAM_BYTES || (address - FLASH) >>> 0 < FLASH_BYTES || address >>> 0 < ROM_BYTES;

function add(a, b, carry) {
  const sum = (a + b + carry) | 0;
  flags[0] = sum;
  flags[1] = ((a & b) | ((a | b) & ~sum)) >>> 31;
  flags[2] = ((a ^ sum) & (b ^ sum)) >>> 31;
  return sum;
}

// These take shifts of 1 to 31.
function left(value, by) {
  flags[1] = (value >> (32 - by)) & 1;
  return (flags[0] = value << by);
}

function right(value, by, mask) {
  flags[1] = (value >> (by - 1)) & 1;
  return (flags[0] = (value >> by) & mask);
}

function holds(condition) {
  const result = flags[0];
  let truth;
  switch (condition >> 1) {
    case 0: truth = result === 0; break;
    case 1: truth = flags[1] === 1; break;
    case 2: truth = result < 0; break;
    case 3: truth = flags[2] === 1; break;
    case 4: truth = flags[1] === 1 && result !== 0; break;
    case 5: truth = result >>> 31 === flags[2]; break;
    default: truth = result >>> 31 === flags[2] && result !== 0;
  }
  return truth !== ((condition & 1) === 1);
}

const COUNTS = Uint8Array.from({ length: 256 }, (_, list) => list.toString(2).replaceAll('0', '').length);

function loadList(address, list) {
  for (let word = address >> 2; list; list &= list - 1) r[31 - Math.clz32(list & -list)] = words[word++];
}

function storeList(address, list) {
  for (let word = address >> 2; list; list &= list - 1) words[word++] = r[31 - Math.clz32(list & -list)];
}

// Transfers, numbered as in the register-offset encoding. LDRSH is 7.
const STR = 0, STRH = 1, STRB = 2, LDRSB = 3, LDR = 4, LDRH = 5, LDRB = 6;
const ALIGNMENT = Uint8Array.of(3, 1, 0, 0, 3, 1, 0, 1);

function run(limit) {
  let pc = r[15] & ~1;
  let cycles = 0;
  stop: while (cycles < limit) {
    const op = halves[pc >> 1];
    const d = op & 7, n = (op >> 3) & 7, five = (op >> 6) & 31, high = (op >> 8) & 7, eight = op & 255;
    let transfer = -1, address = 0, t = d;
    switch (op >> 11) {
      case 0: r[d] = five ? left(r[n], five) : (flags[0] = r[n]); break;
      case 1: if (!five) break stop; r[d] = right(r[n], five, -1 >>> five); break;
      case 2: if (!five) break stop; r[d] = right(r[n], five, -1); break;
      case 3: { // adds, subs
        const operand = op & 0x400 ? five & 7 : r[five & 7], minus = (op >> 9) & 1;
        r[d] = add(r[n], operand ^ -minus, minus);
        break;
      }
      case 4: r[high] = flags[0] = eight; break;
      case 5: add(r[high], ~eight, 1); break;
      case 6: r[high] = add(r[high], eight, 0); break;
      case 7: r[high] = add(r[high], ~eight, 1); break;
      case 8: {
        const a = r[d], b = r[n], by = b & 255, wide = d | ((op >> 4) & 8), m = (op >> 3) & 15;
        switch (five) {
          case 0: r[d] = flags[0] = a & b; break;
          case 1: r[d] = flags[0] = a ^ b; break;
          case 2: if (!by || by > 31) break stop; r[d] = left(a, by); break;
          case 3: if (!by || by > 31) break stop; r[d] = right(a, by, -1 >>> by); break;
          case 4: if (!by || by > 31) break stop; r[d] = right(a, by, -1); break;
          case 5: r[d] = add(a, b, flags[1]); break;
          case 6: r[d] = add(a, ~b, flags[1]); break;
          case 8: flags[0] = a & b; break;
          case 9: r[d] = add(0, ~b, 1); break;
          case 10: add(a, ~b, 1); break;
          case 11: add(a, b, 0); break;
          case 12: r[d] = flags[0] = a | b; break;
          case 13: r[d] = flags[0] = Math.imul(a, b); break;
          case 14: r[d] = flags[0] = a & ~b; break;
          case 15: r[d] = flags[0] = ~b; break;
          case 16: case 17: case 18: case 19: // add, with high registers
            if (wide === 13 || wide === 15 || m === 15) break stop;
            r[wide] += r[m];
            break;
          case 20: case 21: case 22: case 23: // cmp
            if (wide === 15 || m === 15) break stop;
            add(r[wide], ~r[m], 1);
            break;
          case 24: case 25: case 26: case 27: // mov
            if (wide === 13 || m === 15) break stop;
            if (wide !== 15) { r[wide] = r[m]; break; }
          // falls through: a move to pc is a bx
          case 28: case 29: case 30: case 31: { // bx, blx
            const target = r[m];
            if (m === 15 || !readable(target)) break stop;
            if (five >= 30) r[14] = pc + 3;
            pc = (target & ~1) - 2;
            cycles++;
            break;
          }
          default: break stop;
        }
        break;
      }
      case 9: transfer = LDR; t = high; address = ((pc + 4) & ~3) + (eight << 2); break;
      case 10: case 11: transfer = (op >> 9) & 7; address = (r[n] + r[five & 7]) | 0; break;
      case 12: transfer = STR; address = (r[n] + (five << 2)) | 0; break;
      case 13: transfer = LDR; address = (r[n] + (five << 2)) | 0; break;
      case 14: transfer = STRB; address = (r[n] + five) | 0; break;
      case 15: transfer = LDRB; address = (r[n] + five) | 0; break;
      case 16: transfer = STRH; address = (r[n] + (five << 1)) | 0; break;
      case 17: transfer = LDRH; address = (r[n] + (five << 1)) | 0; break;
      case 18: transfer = STR; t = high; address = (r[13] + (eight << 2)) | 0; break;
      case 19: transfer = LDR; t = high; address = (r[13] + (eight << 2)) | 0; break;
      case 20: r[high] = ((pc + 4) & ~3) + (eight << 2); break;
      case 21: r[high] = r[13] + (eight << 2); break;
      case 22:
        if (high === 0) {
          r[13] += op & 128 ? -((op & 127) << 2) : (op & 127) << 2;
        } else if (high === 2) { // sxth, sxtb, uxth, uxtb
          const spare = op & 64 ? 24 : 16;
          r[d] = op & 128 ? (r[n] << spare) >>> spare : (r[n] << spare) >> spare;
        } else if (high >> 1 === 2) { // push; rp2040js charges nothing for lr
          const top = r[13], bottom = (top - ((COUNTS[eight] + (high & 1)) << 2)) | 0;
          if (!writable(bottom) || !writable(top - 1)) break stop;
          storeList(bottom, eight | ((high & 1) << 14));
          r[13] = bottom;
          cycles += COUNTS[eight];
        } else break stop;
        break;
      case 23: { // pop
        const bottom = r[13], end = (bottom + (COUNTS[eight] << 2)) | 0;
        if (high >> 1 !== 2 || !writable(bottom) || !writable(end)) break stop;
        if (high & 1) {
          if (!readable(words[end >> 2])) break stop;
          pc = (words[end >> 2] & ~1) - 2;
          cycles += 2;
        }
        loadList(bottom, eight);
        r[13] = end + ((high & 1) << 2);
        cycles += COUNTS[eight];
        break;
      }
      case 24: case 25: { // stm, ldm
        const start = r[high], end = (start + (COUNTS[eight] << 2)) | 0, load = op & 0x800;
        if (start & 3 || !(load ? readable(start) && readable(end) : writable(start) && writable(end))) break stop;
        if (load) loadList(start, eight);
        else storeList(start, eight);
        if (!((eight >> high) & 1)) r[high] = end;
        cycles += COUNTS[eight];
        break;
      }
      case 26: case 27:
        if (op >= 0xde00) break stop;
        if (holds((op >> 8) & 15)) { pc += ((op << 24) >> 23) + 2; cycles++; }
        break;
      case 28: pc += ((op << 21) >> 20) + 2; cycles++; break;
      case 30: { // bl, within 4 MB
        const second = halves[(pc >> 1) + 1];
        const target = (pc + 4 + (((op << 21) >> 9) | ((second & 0x7ff) << 1))) | 0;
        if (second < 0xf800 || !readable(target)) break stop;
        r[14] = pc + 5;
        pc = target - 2;
        cycles += 2;
        break;
      }
      default: break stop;
    }
    if (transfer >= 0) {
      if (address & ALIGNMENT[transfer] || !(transfer <= STRB ? writable(address) : readable(address))) break;
      switch (transfer) {
        case STR: words[address >> 2] = r[t]; break;
        case STRH: halves[address >> 1] = r[t]; break;
        case STRB: bytes[address] = r[t]; break;
        case LDRSB: r[t] = (bytes[address] << 24) >> 24; break;
        case LDR: r[t] = words[address >> 2]; break;
        case LDRH: r[t] = halves[address >> 1]; break;
        case LDRB: r[t] = bytes[address]; break;
        default: r[t] = (halves[address >> 1] << 16) >> 16;
      }
      cycles++;
    }
    pc = (pc + 2) | 0;
    cycles = (cycles + 1) | 0;
  }
  r[15] = pc;
  return cycles;
}

// Runs `core` until `limit` cycles have passed or it needs rp2040js, and returns the cycles. 0 means at once.
export function burst(core, limit) {
  if (core.interruptsUpdated || (core.N && core.Z) || !readable(r[15])) return 0;
  flags[0] = core.Z ? 0 : core.N ? -1 : 1;
  flags[1] = core.C;
  flags[2] = core.V;
  const cycles = run(limit);
  core.N = flags[0] < 0;
  core.Z = flags[0] === 0;
  core.C = flags[1] === 1;
  core.V = flags[2] === 1;
  return cycles;
}
