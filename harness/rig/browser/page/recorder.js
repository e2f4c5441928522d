// The phone's side of the protocol that phone.py describes. Plain POSTs, because iOS may refuse a
// WebSocket to a self-signed certificate that it has accepted for the page.

import { Microphone } from "./microphone.js";

const METER_EVERY_MS = 100;
const METER_FALL_DB = 4;
const REPORT_EVERY_MS = 250;
const REQUEST_LIMIT_MS = 8000;
const SETTLING_S = 0.5; // a microphone's first samples are unreliable
const FRAMES_PER_REPORT = 65536;
const MAX_UNSENT_S = 900; // longer than a take, and well within a phone's memory
const GIVE_UP_MS = 600_000; // a finished run must not leave the microphone open

const element = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

class Refusal extends Error {}

function show(state, button, status) {
  document.body.dataset.state = state;
  element("start").textContent = button;
  element("start").disabled = state !== "idle";
  element("status").textContent = status;
}

async function post(path, query, body, limitMs) {
  const abort = new AbortController();
  const timer = limitMs && setTimeout(() => abort.abort(), limitMs);
  try {
    const url = `${path}?${new URLSearchParams(query)}`;
    const response = await fetch(url, { method: "POST", body, signal: abort.signal });
    if (response.ok) return await response.json();
    throw new (response.status === 408 ? Error : Refusal)(await response.text());
  } finally {
    clearTimeout(timer);
  }
}

// The samples of one cue that the computer has not confirmed yet.
class Part {
  id = crypto.getRandomValues(new Uint32Array(1))[0].toString(16);
  blocks = [];
  offset = 0;
  unsent = 0;
  open = true;

  constructor(cue) {
    this.cue = cue;
  }

  add(block) {
    this.blocks.push(block);
    this.unsent += block.length;
  }

  oldest() {
    let count = 0;
    for (let frames = 0; count < this.blocks.length && frames < FRAMES_PER_REPORT; count++) {
      frames += this.blocks[count].length;
    }
    return this.blocks.slice(0, count);
  }

  confirm(stored) {
    while (this.blocks.length && this.offset + this.blocks[0].length <= stored) {
      const { length } = this.blocks.shift();
      this.offset += length;
      this.unsent -= length;
    }
  }
}

class Recorder {
  microphone = new Microphone((block) => this.hear(block));
  part = null;
  peak = 0;
  shownDb = -Infinity;

  async open() {
    await this.microphone.open();
    this.meterTimer = setInterval(() => this.showLevel(), METER_EVERY_MS);
    await this.stayAwake();
    while (!this.microphone.sampleRate && !this.microphone.ended) await sleep(METER_EVERY_MS);
    await sleep(SETTLING_S * 1000);
    await post("settings", {}, JSON.stringify(this.microphone.describe()), REQUEST_LIMIT_MS);
  }

  close() {
    this.microphone.close();
    this.wakeLock?.release();
    clearInterval(this.meterTimer);
    element("meter").value = element("meter").min;
    element("level").textContent = "off";
  }

  async stayAwake() {
    this.wakeLock = await navigator.wakeLock?.request("screen").catch(() => null);
  }

  get unsentS() {
    return (this.part?.unsent ?? 0) / this.microphone.sampleRate;
  }

  hear(block) {
    const peak = block.reduce((highest, sample) => Math.max(highest, Math.abs(sample)), 0);
    this.peak = Math.max(this.peak, peak);
    this.shownDb = Math.max(this.shownDb, 20 * Math.log10(peak));
    if (this.part?.open && this.unsentS < MAX_UNSENT_S) this.part.add(block);
  }

  // One exchange with the computer. Returns its answer.
  async report() {
    const { part, microphone } = this;
    const query = { sample_rate: microphone.sampleRate, peak: this.peak, live: microphone.live };
    const blocks = part?.oldest() ?? [];
    const last = part && !part.open && blocks.length === part.blocks.length;
    if (part) Object.assign(query, { cue: part.cue, part: part.id, offset: part.offset, last });
    this.peak = 0;
    const answer = await post("report", query, await new Blob(blocks).arrayBuffer(), REQUEST_LIMIT_MS);
    if (part) {
      part.confirm(answer.stored);
      part.open &&= answer.cue === part.cue;
      if (last || answer.stored === null) this.part = null;
    }
    if (answer.cue && !this.part) this.part = new Part(answer.cue);
    return answer;
  }

  async run() {
    let answeredAt = Date.now();
    while (!this.microphone.ended) {
      try {
        this.showState(await this.report());
        answeredAt = Date.now();
        if (this.part && (!this.part.open || this.part.unsent >= FRAMES_PER_REPORT)) continue;
      } catch (error) {
        if (error instanceof Refusal) throw error;
        if (!this.part && Date.now() - answeredAt > GIVE_UP_MS) throw new Error("The run seems to be over.");
        this.showOffline();
      }
      await sleep(REPORT_EVERY_MS);
    }
    throw new Error("The phone took the microphone away, or switched to another.");
  }

  showLevel() {
    element("meter").value = Math.max(this.shownDb, element("meter").min);
    element("level").textContent = this.shownDb > -120 ? `${Math.round(this.shownDb)} dBFS` : "silent";
    this.shownDb -= METER_FALL_DB;
  }

  showState({ title }) {
    if (!this.microphone.live) {
      this.microphone.wake();
      show("offline", "Paused", "The phone has paused the microphone. Keep this page in front.");
    } else if (this.part) {
      show("recording", "Recording", this.part.open ? `${title}. Keep quiet.` : "Sending the rest.");
    } else {
      const lock = this.wakeLock ? "" : " Turn off the automatic screen lock.";
      show("ready", "Ready", `Waiting for the next take. Keep this page open.${lock}`);
    }
  }

  showOffline() {
    const status = this.part
      ? `No connection. Still recording: ${Math.round(this.unsentS)} s will be sent when it is back.`
      : "The computer is not listening. If the run has finished, close this page.";
    show("offline", "Offline", status);
  }
}

let recorder = null;

async function start() {
  show("starting", "Starting", "Allow the microphone when the phone asks.");
  recorder = new Recorder();
  try {
    await recorder.open();
    await recorder.run();
  } catch (error) {
    const denied = error.name === "NotAllowedError";
    show("idle", "Start", denied ? "Allow the microphone in the browser's site settings." : error.message);
  }
  recorder.close();
  recorder = null;
  navigator.sendBeacon("leave");
}

async function upload(files, limitMb) {
  const lines = [];
  for (const file of files) {
    element("sent").textContent = [...lines, `Sending ${file.name}...`].join("\n");
    try {
      if (file.size > limitMb * 1e6) throw new Refusal(`It is larger than the limit of ${limitMb} MB.`);
      await post("upload", { name: file.name }, file);
      lines.push(`Sent ${file.name}.`);
    } catch (error) {
      const reason = error instanceof Refusal ? error.message : "The connection dropped. Choose it again.";
      lines.push(`${file.name} was not sent. ${reason}`);
    }
  }
  element("sent").textContent = lines.join("\n");
  element("memo").value = "";
}

const about = await (await fetch("about")).json();
element("name").textContent = about.name;
element("start").addEventListener("click", start);
element("start").disabled = false;
element("memo").addEventListener("change", ({ target }) => upload([...target.files], about.max_upload_mb));
// A wake lock is released whenever the page is hidden.
document.addEventListener("visibilitychange", () => document.hidden || recorder?.stayAwake());
addEventListener("pagehide", () => recorder && navigator.sendBeacon("leave"));
