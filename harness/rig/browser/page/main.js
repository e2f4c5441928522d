// The phone's side of the protocol that protocol.py describes. The page reports for as long as it is open, so
// it learns of the run's end and of a restart whether or not it is recording.

import { Refusal, WrongLink, address, get, post } from "./computer.js";
import { Part } from "./part.js";
import { Recorder } from "./recorder.js";
import { Uploads } from "./uploads.js";
import { draw, element } from "./view.js";

const DRAW_EVERY_MS = 100;
const REPORT_EVERY_MS = 250;
const IDLE_REPORT_EVERY_MS = 1000;
const LONGEST_TAKE_S = 600;
const SHORTEST_REST_S = 1; // less cannot hold a clip
const WORTH_A_QUESTION_S = 5; // of unsent audio, before a reload throws it away
const UNTIL_ANSWERED = ["finished", "stopped", "lost", "invalid"]; // notices that an answer outdates

const page = {
  about: null,
  answer: null,
  answeredAt: 0,
  online: false,
  recorder: null,
  part: null,
  notice: null, // why it does not record: a `kind`, or the text of a `refusal`
  uploads: new Uploads(),
};
let reports = 0;

function takeEndsAt() {
  const { progress, cue } = page.answer ?? {};
  const leftS = progress ? progress.total_s - progress.done_s : cue ? LONGEST_TAKE_S : 0;
  return page.answeredAt + 1000 * leftS;
}

function start() {
  page.recorder = new Recorder((block) => page.part?.add(block, takeEndsAt()));
  page.notice = null;
  draw(page);
}

// Frees the microphone. Samples that are not sent yet are kept.
function stop(notice) {
  page.recorder?.close();
  if (page.part) page.part.open = false;
  Object.assign(page, { recorder: null, notice });
}

function state() {
  const kind = page.recorder?.state ?? page.notice?.kind;
  if (kind !== "denied" && kind !== "failed") return page.recorder?.state ?? "idle";
  stop({ kind });
  return kind;
}

// One exchange with the computer.
async function report() {
  if (!page.online) page.about = await get("about"); // a restarted run may have other limits
  const own = { number: ++reports, state: state(), sending: Boolean(page.uploads.next || page.part) };
  const { recorder, part } = page;
  const { query, blocks } = part?.next() ?? {};
  own.peak = recorder?.takePeak() ?? 0;
  const answer = await post("report", { ...own, ...query }, await new Blob(blocks).arrayBuffer());
  if (UNTIL_ANSWERED.includes(page.notice?.kind)) page.notice = null;
  Object.assign(page, { answer, answeredAt: Date.now(), online: true });
  if (part) settle(part, answer, query.last);
  page.uploads.send(page.about.max_upload_mb);
  if (answer.ending) return stop({ kind: answer.ending });
  if (!recorder || recorder.closed || !answer.granted) return;
  recorder.open();
  if (own.state === "paused") recorder.microphone.wake();
  if (own.state !== "live") return;
  if (answer.wants_settings) await post("settings", {}, JSON.stringify(recorder.microphone.describe()));
  if (answer.cue && !recorder.closed) page.part ??= new Part(answer, recorder.microphone.sampleRate);
}

function settle(part, { stored, cue }, wasLast) {
  part.confirm(stored ?? 0);
  part.open &&= cue === part.cue;
  if (stored === null && !part.isCheck && part.unsentS > SHORTEST_REST_S) page.uploads.add(part.file());
  if (stored === null || wasLast) page.part = null;
}

// A run that was killed cannot say so. The microphone stays open only as long as the run would have waited.
function giveUpIfDue() {
  if (!page.recorder || !page.about) return;
  const since = Math.max(takeEndsAt(), page.recorder.pressedAt);
  if (Date.now() > since + 1000 * page.about.wait_s) stop({ kind: "lost" });
}

async function useApp() {
  page.notice = null;
  await post("app").catch((error) => error instanceof Refusal && stop({ refusal: error.message }));
}

element("start").addEventListener("click", start);
element("app").addEventListener("click", useApp);
element("memo").addEventListener("change", ({ target }) => {
  for (const file of target.files) page.uploads.add(file);
  target.value = "";
});
// A wake lock is released whenever the page is hidden.
document.addEventListener("visibilitychange", () => document.hidden || page.recorder?.stayAwake());
addEventListener("beforeunload", (event) => {
  if (page.part?.unsentS > WORTH_A_QUESTION_S || page.uploads.next) event.preventDefault();
});
addEventListener("pagehide", () => {
  stop(page.notice);
  navigator.sendBeacon(address("report", { number: ++reports, state: "closed" }));
});

async function keepReporting() {
  let pauseMs = page.recorder ? REPORT_EVERY_MS : IDLE_REPORT_EVERY_MS;
  try {
    await report();
    if (page.part?.behind) pauseMs = 0;
  } catch (error) {
    page.online = false;
    if (error instanceof WrongLink) stop({ kind: "invalid" });
    else if (error instanceof Refusal) stop({ refusal: error.message });
    else giveUpIfDue();
  }
  setTimeout(keepReporting, pauseMs);
}

await keepReporting();
setInterval(() => draw(page), DRAW_EVERY_MS);
