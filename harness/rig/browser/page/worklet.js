// Runs on the audio thread, and only copies the microphone's first channel to the page.

const BLOCK_FRAMES = 2048;

registerProcessor("copy", class extends AudioWorkletProcessor {
  block = new Float32Array(BLOCK_FRAMES);
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.block[this.filled++] = sample;
      if (this.filled === BLOCK_FRAMES) {
        this.port.postMessage(this.block, [this.block.buffer]);
        this.block = new Float32Array(BLOCK_FRAMES);
        this.filled = 0;
      }
    }
    return true;
  }
});
