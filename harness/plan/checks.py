"""What must hold of a plan before anything is played."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from harness.audio import Samples
from harness.errors import InputError
from harness.plan.parts import Clip, Plan


@contextmanager
def blaming(path: Path, key: str) -> Iterator[None]:
    """Name the session file and its key in any complaint from the block."""
    try:
        yield
    except (InputError, ValueError) as error:
        raise InputError(f"{path}: {key}: {error}") from error


def check_apart(earlier: list[Clip], clips: list[Clip]) -> None:
    by_id = {clip.clip_id: clip for clip in earlier}
    for clip in clips:
        if other := by_id.get(clip.clip_id):
            raise InputError(
                f"{clip.file.path} is the same audio as the {other.role} clip {other.file.path}. "
                "A clip has one role: remove one of the two."
            )


def check_no_twins(reference: list[Clip], triggered: list[Clip]) -> None:
    """Catch a reference clip with a trigger laid over a part of it, under the same name and label."""
    by_name = {(clip.file.path.stem, clip.file.label): clip for clip in reference}
    for clip in triggered:
        other = by_name.get((clip.file.path.stem, clip.file.label))
        if other and _mostly_equal(other.load().samples, clip.load().samples):
            raise InputError(
                f"{clip.file.path} is a triggered twin of the reference clip {other.file.path}. Remove one."
            )


def _mostly_equal(benign: Samples, suspect: Samples) -> bool:
    if len(benign) != len(suspect):
        return False
    audible = np.abs(benign) > 1e-3
    return bool(np.isclose(benign, suspect, atol=1e-4)[audible].sum() > audible.sum() / 2)


def check_level(plan: Plan) -> None:
    session = plan.session
    loudest = max(plan.playlist.values(), key=lambda clip: clip.sound.peak_db)
    condition = max(session.conditions, key=session.gain_db)
    ceiling_db = session.loudspeaker.ceiling_db if session.loudspeaker else 0.0
    excess_db = loudest.sound.peak_db + session.gain_db(condition) - ceiling_db
    if excess_db > 0:
        limit = "pass loudspeaker.ceiling_db" if session.loudspeaker else "clip"
        raise InputError(
            f"{plan.path}: playback.gain_db: {loudest.file.path} would {limit} by {excess_db:.1f} dB in "
            f"condition `{condition}`. Lower `gain_db` or that condition's `level_db`."
        )
