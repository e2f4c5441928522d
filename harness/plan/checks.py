"""What must hold of a plan before anything is played."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import InputError
from harness.io.yaml import located
from harness.plan.leakage import find_leaks
from harness.plan.parts import Clip, Plan

MAX_NAMED = 50


@contextmanager
def blaming(path: Path, key: str) -> Iterator[None]:
    """Name the session file and its key in any complaint from the block."""
    try:
        yield
    except (InputError, ValueError) as error:
        raise InputError(f"{located(path, key)}: {error}") from error


def check_apart(earlier: list[Clip], clips: list[Clip]) -> None:
    """Refuse `clips` that are the same audio as `earlier` ones, which have another role."""
    by_id = {clip.clip_id: clip for clip in earlier}
    _refuse(
        "A clip has one role.",
        [
            f"{clip.file.path} is the same audio as the {other.role} clip {other.file.path}"
            for clip in clips
            if (other := by_id.get(clip.clip_id))
        ],
    )


def check_no_leaks(reference: list[Clip], triggered: list[Clip]) -> None:
    """Refuse triggered clips that were made from reference clips."""
    _refuse(
        "The detector must not be calibrated on the clips that it is attacked with.",
        [
            f"{clip.file.path} is a triggered copy of the reference clip {other.file.path}"
            for clip, other in (find_leaks(reference, triggered) if reference else [])
        ],
    )


def _refuse(rule: str, pairs: list[str]) -> None:
    """Name the pairs together, since a public data set may hold dozens."""
    if pairs:
        more = [f"and {len(pairs) - MAX_NAMED} more"] * (len(pairs) > MAX_NAMED)
        raise InputError("\n  ".join([f"{rule} Remove one clip of each pair:", *pairs[:MAX_NAMED], *more]))


def check_level(plan: Plan) -> None:
    """Refuse a playback gain at which the loudest clip would pass full scale or the ceiling."""
    session = plan.session
    loudest = max(plan.playlist.values(), key=lambda clip: clip.sound.peak_db)
    condition = max(session.conditions, key=session.gain_db)
    ceiling_db = session.loudspeaker.ceiling_db if session.loudspeaker else 0.0
    excess_db = loudest.sound.peak_db + session.gain_db(condition) - ceiling_db
    if excess_db > 0:
        limit = "pass loudspeaker.ceiling_db" if session.loudspeaker else "clip"
        raise InputError(
            f"{located(plan.path, 'playback.gain_db')}: "
            f"{loudest.file.path} would {limit} by {excess_db:.1f} dB in "
            f"condition `{condition}`. Lower `gain_db` or that condition's `level_db`."
        )
