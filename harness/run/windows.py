"""Where a target's clips lie in the recordings of one station."""

from collections import defaultdict
from typing import NamedTuple

from harness.evaluate.captures import Capture
from harness.evaluate.wakes.hearing import Window
from harness.io.storage import name_of
from harness.plan import Clip, Target
from harness.plan.background import Piece


class Found(NamedTuple):
    clip: Clip
    capture: Capture
    window: Window


def source_name(clip: Clip) -> str:
    """The user's file that a clip came from, without the folders that are theirs to keep."""
    return f"{name_of(clip.file.path.parent)}/{clip.file.name}"


def window_of(clip: Clip, start_s: float, drift_ppm: float = 0.0) -> Window:
    end_s = start_s + clip.sound.duration_s * (1 + drift_ppm * 1e-6)
    if isinstance(clip, Piece):
        return Window(clip.role, clip.clip_id, clip.file.name, start_s, end_s, clip.start_s)
    return Window(clip.role, clip.clip_id, source_name(clip), start_s, end_s)


def by_recording(target: Target, captures: dict[str, Capture]) -> list[list[Found]]:
    """The clips and pieces of background that each recording holds whole, in its order."""
    found = defaultdict(list)
    for clip in {clip.clip_id: clip for clip in target.played}.values():
        capture = captures[clip.clip_id]
        if capture.heard and capture.start_s is not None:
            window = window_of(clip, capture.start_s, capture.heard.drift_ppm)
            found[capture.heard.path].append(Found(clip, capture, window))
    return [sorted(found[path], key=lambda each: each.window.start_s) for path in sorted(found)]
