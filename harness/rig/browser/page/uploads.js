// Files that wait to be sent, one after another, and a line about each.

import { Refusal, postFile } from "./computer.js";

const ATTEMPTS = 3;

export class Uploads {
  entries = [];
  running = false;

  add(file) {
    this.entries.push({ file, attempts: 0, line: `${file.name} is waiting to be sent.` });
  }

  get next() {
    return this.entries.find((entry) => entry.file);
  }

  get lines() {
    return this.entries.map((entry) => entry.line).reverse();
  }

  // Called whenever the computer has answered. A file that does not get through waits for the next call.
  async send(limitMb) {
    const entry = this.next;
    if (!entry || this.running) return;
    const { file } = entry;
    this.running = true;
    entry.line = `Sending ${file.name}...`;
    try {
      if (file.size > limitMb * 1e6) throw new Refusal(`It is larger than the limit of ${limitMb} MB.`);
      const { holds } = await postFile(file);
      Object.assign(entry, { file: null, line: `Sent ${file.name}. ${holds}` });
    } catch (error) {
      const refused = error instanceof Refusal;
      if (refused || ++entry.attempts === ATTEMPTS) entry.file = null;
      const reason = refused ? error.message : "The connection dropped.";
      entry.line = `${file.name} was not sent. ${reason}${entry.file ? " It will be tried again." : ""}`;
    }
    this.running = false;
  }
}
