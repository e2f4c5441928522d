// All that the page holds from a press of Start until it stops: the wake lock, the microphone and its level.

import { Microphone } from "./microphone.js";

const SETTLING_MS = 500; // a microphone's first samples are unreliable
const METER_FALL_DB_PER_MS = 0.04;

export class Recorder {
  pressedAt = Date.now();
  closed = false;
  peak = 0;
  held = { db: -Infinity, at: 0 };

  // Must be called within the tap. WebKit grants a wake lock only for 5 s after a gesture, and a person may
  // take longer over the microphone's prompt, so the lock comes first.
  constructor(onBlock) {
    this.stayAwake();
    this.microphone = new Microphone((block) => {
      this.measure(block);
      onBlock(block);
    });
  }

  async stayAwake() {
    this.wakeLock = await navigator.wakeLock?.request("screen").catch(() => null);
    if (this.closed) this.wakeLock?.release();
  }

  open() {
    this.opening ??= this.microphone.open().catch((error) => (this.error = error));
  }

  close() {
    this.closed = true;
    this.microphone.close();
    this.wakeLock?.release();
  }

  // One of the states in protocol.py.
  get state() {
    if (this.error?.name === "NotAllowedError") return "denied";
    if (this.error || this.microphone.ended) return "failed";
    if (!this.firstHeardAt || Date.now() - this.firstHeardAt < SETTLING_MS) return "asking";
    return this.microphone.live ? "live" : "paused";
  }

  get levelDb() {
    return this.held.db - METER_FALL_DB_PER_MS * (Date.now() - this.held.at);
  }

  measure(block) {
    const peak = block.reduce((highest, sample) => Math.max(highest, Math.abs(sample)), 0);
    this.firstHeardAt ??= Date.now();
    this.peak = Math.max(this.peak, peak);
    this.held = { db: Math.max(this.levelDb, 20 * Math.log10(peak)), at: Date.now() };
  }

  // The peak since the last call.
  takePeak() {
    const { peak } = this;
    this.peak = 0;
    return peak;
  }
}
