// The first channel of the phone's microphone, unprocessed, as blocks of float samples.

const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const QUEUED_BLOCKS = 3000;
const PAUSED_AFTER_MS = 3000;

export class Microphone {
  heardAt = 0;
  closed = false;

  // Chrome hands over the track itself, which rides out a stall of the page. The others offer only an
  // audio graph, which runs on the loudspeaker's clock and skips when it falls behind.
  constructor(onBlock) {
    this.onBlock = onBlock;
    if (!window.MediaStreamTrackProcessor) {
      this.context = new AudioContext({ latencyHint: "playback" }); // iOS allows it only within the tap
      this.wake();
    }
  }

  async open() {
    const stream = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
    [this.track] = stream.getAudioTracks();
    if (this.closed) this.close(); // while the prompt was up
    else if (this.context) await this.connectGraph(stream);
    else this.readTrack().finally(() => this.close());
  }

  close() {
    if (!this.closed) this.context?.close();
    this.closed = true;
    this.track?.stop();
  }

  wake() {
    this.context?.resume();
  }

  get ended() {
    return this.track?.readyState === "ended";
  }

  get live() {
    return !this.track.muted && Date.now() - this.heardAt < PAUSED_AFTER_MS;
  }

  describe() {
    const { deviceId, groupId, ...settings } = this.track.getSettings();
    const capture = this.context ? "worklet" : "track";
    return { ...settings, capture, microphone: this.track.label, browser: navigator.userAgent };
  }

  async connectGraph(stream) {
    await this.context.audioWorklet.addModule("worklet.js");
    const copier = new AudioWorkletNode(this.context, "copy");
    copier.port.onmessage = ({ data }) => this.deliver(data, this.context.sampleRate);
    this.source = this.context.createMediaStreamSource(stream);
    this.source.connect(copier).connect(this.context.destination); // silent, but keeps the graph running
  }

  async readTrack() {
    const processor = new MediaStreamTrackProcessor({ track: this.track, maxBufferSize: QUEUED_BLOCKS });
    const reader = processor.readable.getReader();
    for (let audio; (audio = (await reader.read()).value); audio.close()) {
      const block = new Float32Array(audio.numberOfFrames);
      audio.copyTo(block, { planeIndex: 0, format: "f32-planar" });
      this.deliver(block, audio.sampleRate);
    }
  }

  deliver(block, sampleRate) {
    // Another rate means another microphone, such as a headset that has just connected.
    if ((this.sampleRate ??= sampleRate) !== sampleRate) return this.close();
    this.heardAt = Date.now();
    this.onBlock(block);
  }
}
