// What the page shows. It is drawn from the state in main.js, and changes nothing there.

export const element = (id) => document.getElementById(id);

const SILENT_DB = -120;
const OFF = "The microphone is off.";
const AGAIN = "When the run is started again, press Start. No new scan is needed.";

// Why the page does not record: a headline, and what to do.
const NOTICES = {
  finished: ["Recording has finished", `${OFF} The results will appear on the computer. You can close this page.`],
  stopped: ["The run was stopped", `${OFF} The computer says why. ${AGAIN}`],
  lost: ["The computer stopped answering", `${OFF} ${AGAIN}`],
  invalid: ["This link is not valid", "It belongs to another run, or this phone is not needed any more. See the computer."],
  denied: ["The microphone was denied", "Allow it in the browser's settings for this site, then press Start."],
  failed: ["No microphone", "The phone has none to give. End any call or other recording, then press Start."],
};

function clock(seconds) {
  const whole = Math.ceil(Math.max(seconds, 0));
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

// Each of these gives the page's state, a headline, advice, and a word for the button unless it can be pressed.

function whileStarted({ recorder, part, online, answer }) {
  if (!online) {
    const unsent = part && `${Math.round(part.unsentS)} s will be sent when it is back.`;
    const advice = part?.open ? `Still recording: ${unsent}` : (unsent ?? "Waiting for the computer.");
    return ["offline", "No connection", `${advice} Keep this page open.`, "Offline"];
  }
  if (recorder.state === "asking") return ["starting", "Starting", "Allow the microphone when the phone asks.", "Wait"];
  if (recorder.state === "paused") {
    return ["offline", "The phone has paused the microphone", "Keep this page in front.", "Paused"];
  }
  if (part?.open) return ["recording", answer.progress?.title ?? "About to play", "Keep quiet.", "Recording"];
  if (part) return ["recording", "Sending the rest", "Keep this page open.", "Sending"];
  const lock = recorder.wakeLock ? "" : " Turn off the automatic screen lock.";
  return ["ready", "Waiting for the next take", `Keep this page open.${lock}`, "Ready"];
}

function whileIdle({ notice, part, online, answer }) {
  if (notice?.refusal) return ["refused", "This page cannot record", notice.refusal];
  if (notice) {
    const [headline, advice] = NOTICES[notice.kind];
    const kept = part ? ` Keep this page open: it has ${Math.round(part.unsentS)} s left to send.` : "";
    return [notice.kind, headline, advice + kept, notice.kind === "finished" ? "Finished" : null];
  }
  if (!online) return ["offline", "No connection", "The run has ended, or the phone has left the computer's network."];
  if (answer.app === "recording") {
    const headline = answer.progress?.title ?? "Waiting for the next take";
    return ["recording", headline, "Keep the app recording, and keep quiet.", "App"];
  }
  const lacking = `Clips still lacking: ${answer.lacking}.`;
  if (answer.app === "awaited") return ["awaited", "Stop the app, and send its recording", answer.lacking ? lacking : ""];
  if (answer.lacking === 0) return ["idle", "Nothing is lacking for now", "Keep this page open."];
  return ["idle", "The run is waiting", "Put the phone in its place, then press Start."];
}

// A screen reader announces every change of text, even to the same words.
function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

function drawProgress({ answer, answeredAt, online, notice }) {
  const progress = !notice && answer?.progress;
  element("playback").hidden = !progress;
  if (!progress) return;
  const { total_s: totalS, then_s: thenS } = progress;
  const doneS = Math.min(progress.done_s + (online ? 0 : (Date.now() - answeredAt) / 1000), totalS);
  element("progress").value = doneS / totalS;
  write("left", `${clock(totalS - doneS)} left${thenS ? `, ${clock(totalS - doneS + thenS)} in all` : ""}`);
}

function drawLevel(recorder) {
  const levelDb = recorder?.levelDb ?? -Infinity;
  element("meter").value = Math.max(levelDb, element("meter").min);
  write("level", !recorder?.firstHeardAt ? "off" : levelDb > SILENT_DB ? `${Math.round(levelDb)} dBFS` : "silent");
}

export function draw(page) {
  const { about, answer, notice, online, recorder } = page;
  const [state, headline, advice, word] = recorder ? whileStarted(page) : whileIdle(page);
  document.body.dataset.state = state;
  write("name", about?.name ?? "");
  write("headline", headline);
  write("advice", advice);
  write("start", word ?? "Start");
  element("start").disabled = Boolean(word);
  drawProgress(page);
  drawLevel(recorder);
  element("files").hidden = !about?.takes_files || ["finished", "invalid"].includes(state);
  element("offer").hidden = !online || Boolean(recorder || answer.ending || notice?.refusal) || answer.app === "recording";
  write("sent", page.uploads.lines.join("\n"));
}
