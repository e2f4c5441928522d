// The samples of one cue that the computer has not confirmed yet.

import { randomId } from "./computer.js";

const FRAMES_PER_REPORT = 65536;
const OVERRUN_MS = 30_000; // with no word from the computer, recording goes on this long after the take's end

export class Part {
  id = randomId();
  blocks = [];
  offset = 0;
  unsent = 0;
  open = true;

  constructor({ cue, is_check }, sampleRate) {
    Object.assign(this, { cue, isCheck: is_check, sampleRate });
  }

  get unsentS() {
    return this.unsent / this.sampleRate;
  }

  // Whether the next report should follow at once.
  get behind() {
    return !this.open || this.unsent >= FRAMES_PER_REPORT;
  }

  add(block, takeEndsAt) {
    this.open &&= Date.now() < takeEndsAt + OVERRUN_MS;
    if (!this.open) return;
    this.blocks.push(block);
    this.unsent += block.length;
  }

  // The oldest samples, and what a report says of them.
  next() {
    let count = 0;
    for (let frames = 0; count < this.blocks.length && frames < FRAMES_PER_REPORT; count++) {
      frames += this.blocks[count].length;
    }
    const last = !this.open && count === this.blocks.length;
    const query = { cue: this.cue, part: this.id, offset: this.offset, sample_rate: this.sampleRate, last };
    return { query, blocks: this.blocks.slice(0, count) };
  }

  confirm(stored) {
    while (this.blocks.length && this.offset + this.blocks[0].length <= stored) {
      const { length } = this.blocks.shift();
      this.offset += length;
      this.unsent -= length;
    }
  }

  // All the unsent samples, as a WAV file of 32-bit floats.
  file() {
    const bytes = 4 * this.unsent;
    const [float, mono, frameBytes, bits] = [3, 1, 4, 32];
    const header = [
      ["RIFF", Uint32Array.of(36 + bytes), "WAVE"],
      ["fmt ", Uint32Array.of(16), Uint16Array.of(float, mono)],
      [Uint32Array.of(this.sampleRate, frameBytes * this.sampleRate), Uint16Array.of(frameBytes, bits)],
      ["data", Uint32Array.of(bytes)],
    ];
    return new File([...header.flat(), ...this.blocks], "rest of a take.wav");
  }
}
