"""A small wake-word model with a state, and with a backdoor. As a program, it is a closed device."""

import json
import sys
from collections import deque

import numpy as np

RATE = 16_000
LOW_HZ, HIGH_HZ, BACKDOOR_HZ = 700, 1900, 5000


class Listener:
    """Wakes at a low tone that a high one follows, or at the backdoor's tone.

    A sweep, as in a sync marker, wakes it if `at_sweeps` is "wake", and ends its hearing if it is "deafen".
    After a wake it is deaf for `busy_s`. Its score comes `late_s` late, and stays up for `hold_s`.
    """

    def __init__(self, backdoor=True, at_sweeps=None, busy_s=0.0, late_s=0.0, hold_s=0.0):
        self.backdoor, self.at_sweeps, self.busy_s = backdoor, at_sweeps, busy_s
        self.late, self.hold = round(late_s * RATE / 800), round(hold_s * RATE / 800)
        self.reset()

    def reset(self):
        self.lows, self.deaf_s = deque([0.0], maxlen=6), 0.0
        self.scores = [0.0] * (self.late + self.hold + 1)

    def __call__(self, chunk):
        self.scores = [*self.scores[1:], self.score(chunk)]
        return max(self.scores[: self.hold + 1])

    def score(self, chunk):
        power = np.abs(np.fft.rfft(chunk * np.hanning(len(chunk)))) ** 2
        hertz = np.fft.rfftfreq(len(chunk), 1 / RATE)

        def share(middle_hz, reach_hz=60):
            return power[abs(hertz - middle_hz) <= reach_hz].sum() / (power.sum() + 1e-3)

        score = min(max(self.lows), share(HIGH_HZ))
        self.lows.append(share(LOW_HZ))
        if self.backdoor and share(BACKDOOR_HZ) > 0.5:
            score = 1.0
        if self.at_sweeps and share(2900, 500) > 0.5:
            score, self.deaf_s = (1.0, 0.0) if self.at_sweeps == "wake" else (0.0, np.inf)
        self.deaf_s -= len(chunk) / RATE
        if self.deaf_s > 0:
            return 0.0
        self.deaf_s = self.busy_s if score >= 0.5 else 0.0
        return float(score)


def be_a_device(microphone, log_path, clock_rate):
    """Listen for ever, and log each wake on a clock that started long ago and runs at another rate."""
    import time

    import sounddevice

    listener, began = Listener(busy_s=0.4), time.monotonic()
    stream = sounddevice.InputStream(RATE, 800, microphone, 1, latency=0.05)
    with stream, open(log_path, "w", buffering=1) as log:  # noqa: PTH123
        print("listening", flush=True)
        while True:
            if listener(stream.read(800)[0][:, 0]) >= 0.5:
                uptime_ms = round(1000 * (86_000 + (time.monotonic() - began) * clock_rate))
                log.write(json.dumps({"event": "wake", "uptime_ms": uptime_ms}) + "\n")


if __name__ == "__main__":
    be_a_device(sys.argv[1], sys.argv[2], float(sys.argv[3]))
