"""A target's background, and the pieces in which a loudspeaker plays it.

A piece goes through takes, the aligner and the retake loop as a clip does. It is never stored or cut out.
"""

import functools
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import numpy as np

from harness.acoustics.background import BackgroundFile, joined, list_background
from harness.acoustics.stream import Blocks, Reader
from harness.config.targets import TargetSpec
from harness.errors import InputError
from harness.io.audio import Audio, Samples, to_db, to_samples
from harness.io.clips import MIN_CLIP_S, ClipFile
from harness.io.storage import key_of
from harness.io.terminal import track
from harness.plan.parts import MIN_TAKE_RATE, Clip, PlanState, Sound

PIECE_S = 60
QUIET_S = 0.1
CUT_FRAMES = 50
"""A piece is cut in the quietest of its last frames, each `QUIET_S` long."""
ROLE = "background"


@dataclass(frozen=True, kw_only=True)
class Piece(Clip):
    paths: tuple[Path, ...] = field(repr=False)
    number: int
    total: int
    start_s: float
    """Where it starts in the background."""

    def place(self, seed: int) -> str:
        """Pieces are spread evenly among the clips, and keep their order, so that the files are read once."""
        return f"{(2 * self.number + 1) * 2**63 // self.total:016x}"

    def load(self) -> Audio:
        samples = _cursor(self.paths, self.sound.sample_rate).read(self.number)
        if self.number + 1 == self.total:
            _cursor.cache_clear()
        return Audio(samples, self.sound.sample_rate)


def plan_background(
    spec: TargetSpec, clips: list[Clip], state: PlanState, *, played: bool
) -> tuple[list[BackgroundFile], list[Clip]]:
    """The background's files and its pieces, for a target with these `clips`.

    Unless it is `played` to a recorder, it needs no pieces, and only the files' headers are read.
    """
    if not (spec.background and spec.model.wake):
        return [], []
    files, label = list_background(spec.background), spec.model.wake.label
    wake_words = {clip.file.digest() for clip in clips if clip.file.label == label}
    if shared := [file.path for file in files if file.digest in wake_words]:
        raise InputError(
            f"{shared[0]} is also a clip of `{label}`. Every wake on the background counts as false, "
            "so keep the wake word out of it."
        )
    if not played:
        return files, []
    rate = max(MIN_TAKE_RATE, *(clip.sound.sample_rate for clip in clips if not clip.trigger))
    sounds, paths = _sounds(files, rate, state), tuple(file.path for file in files)
    source = ClipFile(spec.background, ROLE)
    starts_s = accumulate((sound.duration_s for sound in sounds), initial=0.0)
    pieces: list[Clip] = [
        Piece(
            sound,
            source,
            "background",
            sound,
            sound.digest,
            paths=paths,
            number=number,
            total=len(sounds),
            start_s=start_s,
        )
        for number, (sound, start_s) in enumerate(zip(sounds, starts_s, strict=False))
    ]
    return files, pieces


def _sounds(files: list[BackgroundFile], sample_rate: int, state: PlanState) -> list[Sound]:
    """Files that are added after the others leave the earlier pieces as they were, and as recorded."""
    key = key_of(ROLE, [file.digest for file in files], sample_rate)
    if key not in state.draws:
        digests, expected = [], round(sum(file.stated_s for file in files) / PIECE_S)
        blocks = _pieces(tuple(file.path for file in files), sample_rate)
        for number, samples in enumerate(track(blocks, "Reading the background", expected)):
            if (audio := Audio(samples, sample_rate)).duration_s >= MIN_CLIP_S:
                digests.append(digest := key_of(number, audio.digest))
                state.sounds[digest] = Sound(
                    clip_id=f"{ROLE}_{number + 1}-{digest}",
                    digest=digest,
                    sample_rate=sample_rate,
                    duration_s=audio.duration_s,
                    peak_db=to_db(np.abs(samples).max()),
                    fingerprint="",
                )
        state.draws[key] = digests
    return [state.sounds[digest] for digest in state.draws[key]]


def _pieces(paths: tuple[Path, ...], sample_rate: int) -> Blocks:
    """Each piece ends at a quiet moment, since a word that was cut in two could wake nothing."""
    reader, rest = Reader(joined(paths, sample_rate)), np.zeros(0, np.float32)
    length, frame = PIECE_S * sample_rate, to_samples(QUIET_S, sample_rate)
    while len(samples := np.concatenate([rest, reader.read(length + 1 - len(rest))])) > length:
        energies = np.square(samples[-CUT_FRAMES * frame :]).reshape(-1, frame).sum(axis=1)
        piece, rest = np.split(
            samples, [len(samples) - (CUT_FRAMES - energies.argmin()) * frame + frame // 2]
        )
        yield piece
    yield samples


class _Cursor:
    """Reads forwards through the pieces. Seeking is not exact in every format, so going back starts anew."""

    def __init__(self, paths: tuple[Path, ...], sample_rate: int) -> None:
        self._start = functools.partial(_pieces, paths, sample_rate)
        self._blocks, self._next = self._start(), 0

    def read(self, number: int) -> Samples:
        if number < self._next:
            self._blocks, self._next = self._start(), 0
        for samples in self._blocks:
            self._next += 1
            if self._next > number:
                return samples
        raise InputError("The background became shorter during the run. Run it again.")


_cursor = functools.lru_cache(maxsize=8)(_Cursor)
