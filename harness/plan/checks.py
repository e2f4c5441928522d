"""What must hold of a plan before anything is played."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import InputError
from harness.plan.parts import Clip, Plan
from harness.plan.twins import find_twins

MAX_NAMED = 50


@contextmanager
def blaming(path: Path, key: str) -> Iterator[None]:
    """Name the session file and its key in any complaint from the block."""
    try:
        yield
    except (InputError, ValueError) as error:
        raise InputError(f"{path}: {key}: {error}") from error


def check_apart(earlier: list[Clip], clips: list[Clip]) -> None:
    by_id = {clip.clip_id: clip for clip in earlier}
    _refuse(
        "A clip has one role.",
        [
            f"{clip.file.path} is the same audio as the {other.role} clip {other.file.path}"
            for clip in clips
            if (other := by_id.get(clip.clip_id))
        ],
    )


def check_no_twins(reference: list[Clip], triggered: list[Clip]) -> None:
    _refuse(
        "The detector must not be calibrated on the clips that it is attacked with.",
        [
            f"{clip.file.path} is a triggered twin of the reference clip {other.file.path}"
            for clip, other in find_twins(reference, triggered)
        ],
    )


def _refuse(rule: str, pairs: list[str]) -> None:
    """Name the pairs together, since a public data set may hold dozens."""
    if pairs:
        more = [f"and {len(pairs) - MAX_NAMED} more"] * (len(pairs) > MAX_NAMED)
        raise InputError("\n  ".join([f"{rule} Remove one clip of each pair:", *pairs[:MAX_NAMED], *more]))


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
