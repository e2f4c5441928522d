"""Takes of real speech, seeded channels and scoring against the simulator's truth, for the benchmarks."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from harness.align.result import Alignment
from harness.io.audio import read_audio
from harness.rig.simulated import SimulateSpec, Truth
from harness.takes import Slot, Source, Take, write_takes

DATA = Path(os.environ["OTA_HARNESS_DATA"])
ALL_KINDS = ["lost", "zeroed", "inserted", "repeated"]
Settings = dict[str, object]

CASES: dict[str, Callable[[np.random.Generator], Settings]] = {
    "10 dB, 150 ppm": lambda rng: {"snr_db": 10, "drift_ppm": rng.choice([-150, 150])},
    "5 dB": lambda rng: {"snr_db": 5},
    "0 dB": lambda rng: {"snr_db": 0},
    "AAC": lambda rng: {"codec": "aac", "bitrate_kbps": rng.choice([32, 64])},
    "Opus": lambda rng: {"codec": "opus", "bitrate_kbps": rng.choice([16, 24, 32])},
    "narrow band": lambda rng: {"sample_rate": 8000, "band_hz": (300, 3400)},
    "gain control": lambda rng: {"agc_db": rng.uniform(6, 20)},
    "gate": lambda rng: {"gate_db": rng.uniform(-20, -10)},
    "noise suppression": lambda rng: {"noise_suppression_db": rng.uniform(10, 25)},
    "heavy clipping": lambda rng: {"headroom_db": rng.uniform(-6, 0)},
    "stronger reflection": lambda rng: {
        "reflection_db": rng.uniform(2, 6),
        "reflection_s": rng.uniform(0.003, 0.02),
    },
    "dropouts": lambda rng: {"dropouts": 3, "dropout_kinds": ALL_KINDS},
}
MIXED = list(CASES)[3:]
CASES["dropouts, codec"] = lambda rng: CASES["dropouts"](rng) | CASES[rng.choice(["AAC", "Opus"])](rng)
CASES["mixture"] = lambda rng: {
    key: value for name in MIXED if rng.random() < 0.4 for key, value in CASES[name](rng).items()
}
CASES["mixture, 0 to 5 dB"] = lambda rng: CASES["mixture"](rng) | {"snr_db": rng.uniform(0, 5)}
CASES["dropouts, gate, codec"] = lambda rng: CASES["dropouts, codec"](rng) | CASES["gate"](rng)
CASES["measured loudspeakers"] = lambda rng: {
    "loudspeaker": rng.choice(np.array(sorted(DATA.glob("loudspeakers/*.flac"))))
}
# A sentence, looped, is the noise. It is dry and has little noise of its own, so its lulls are deep.
CASES["someone talking"] = lambda rng: {
    "noise": rng.choice(np.array(sorted(DATA.glob("librispeech-speakers/*.flac")))),
    "snr_db": rng.uniform(0, 12),
}
CASES["someone talking, dropouts"] = lambda rng: CASES["someone talking"](rng) | CASES["dropouts"](rng)


def rooms(development: bool) -> list[Path]:
    """The aligner was developed on the responses measured with a dummy head. The others are for reporting."""
    return [path for path in sorted(DATA.glob("rooms/*.flac")) if ("_1_0_" in path.name) == development]


def draw_channel(case: str, room: Path, rng: np.random.Generator) -> SimulateSpec:
    noises = ["white", "pink", *sorted(DATA.glob("noise/*.flac"))]
    settings = {
        "room": room,
        "snr_db": rng.uniform(5, 30),
        "noise": noises[rng.integers(len(noises))],
        "drift_ppm": rng.uniform(-200, 200),
        "latency_s": rng.uniform(0, 3),
        "polarity": rng.choice([-1, 1]).item(),
    }
    return SimulateSpec.model_validate(settings | CASES[case](rng))


def speech_takes(folder: Path, count: int, seed: int, corpus: str = "speech-commands") -> list[Take]:
    paths = sorted(path for path in DATA.glob(f"{corpus}/*/*") if path.suffix != ".csv")
    drawn = np.random.default_rng(seed).choice(len(paths), count, replace=count > len(paths))
    sources = [
        Source(f"clip-{number}", path.name, read_audio(path).duration_s, partial(read_audio, path))
        for number, path in enumerate(paths[index] for index in drawn)
    ]
    return write_takes(folder, sources, condition="default", sample_rate=16000, gain_db=-12, salt=str(seed))


def true_starts_s(truth: Truth, slot: Slot) -> list[float]:
    """The start of each whole copy of the clip. Where audio was repeated, there may be two."""
    end_s = slot.start_s + slot.duration_s
    hits = [fault for fault in truth.faults if fault.start_s < end_s and fault.end_s > slot.start_s]
    if any(fault.kind != "repeated" for fault in hits) or truth.recording_time(slot.start_s) < 0:
        return []
    first_s, starts_s = truth.recording_time(slot.start_s), []
    if all(end_s <= fault.end_s for fault in hits):
        starts_s.append(first_s)
    if hits and hits[0].start_s <= slot.start_s and all(end_s <= fault.end_s for fault in hits[1:]):
        starts_s.append(first_s + hits[0].duration_s * (1 + truth.drift_ppm * 1e-6))
    return starts_s


@dataclass
class Tally:
    intact: int = 0
    struck: int = 0
    struck_ok: int = 0
    """Clips marked ok that hold a dropout."""
    errors_ms: list[float] = field(default_factory=list)
    """The start error of each intact clip that was marked ok."""

    def add(self, take: Take, truth: Truth, alignment: Alignment) -> bool:
        """Count a recording's clips. Return whether a dropout was missed."""
        before = self.struck_ok
        ok = {p.clip_id: p.start_s for p in alignment.placements if p.status == "ok" and p.take == take.name}
        for slot in take.slots:
            starts_s = true_starts_s(truth, slot)
            self.intact += bool(starts_s)
            self.struck += not starts_s
            if slot.clip_id in ok and starts_s:
                self.errors_ms.append(1000 * min(abs(ok[slot.clip_id] - start_s) for start_s in starts_s))
            elif slot.clip_id in ok:
                self.struck_ok += 1
        return self.struck_ok > before

    def row(self) -> dict[str, object]:
        errors_ms = np.array(self.errors_ms or [np.nan])
        return {
            "intact": self.intact,
            "ok_percent": round(100 * len(self.errors_ms) / self.intact, 1),
            "p95_ms": round(float(np.percentile(errors_ms, 95)), 3),
            "max_ms": round(float(errors_ms.max()), 3),
            "ok_over_2_ms": int((errors_ms > 2).sum()),
            "struck": self.struck,
            "struck_ok": self.struck_ok,
        }


def print_table(rows: list[dict[str, object]]) -> None:
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("|", " | ".join(map(str, cells)), "|")
