// rp2040js and the boot ROM, from the cache folder that is this program's first argument.
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';

const folder = process.argv[2];

export const { BasePeripheral, Simulator } = createRequire(path.join(folder, '/'))('rp2040js');
export const bootRom = fs.readFileSync(path.join(folder, 'bootrom.bin'));
