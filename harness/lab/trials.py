"""Verification trials against one enrolled speaker at a time, as the Cluster attack's authors run them.

Some speakers are held out of training. Each of them is enrolled alone, and the others are the impostors.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import zip_longest

from harness.errors import InputError
from harness.io.storage import seed_of
from harness.lab.excerpts import Excerpt, cut, shuffled, windows
from harness.lab.recipe import Data, Part

ROLES = 3
"""A held-out speaker's speech is divided between the enrolment, the reference and the clean clips."""
LEAST_CLIPS = 12
"""A speaker is held out only with speech for this many clips, side by side."""
DEVELOPMENT_SHARE = 0.25
TRIALS = 40
"""A speaker's reference has this many clips, which is enough for 5% false alarms, and as many are clean."""
MOST_GENUINE = TRIALS // 2

Roles = tuple[list[Excerpt], list[Excerpt]]
"""Reference clips, and clean clips."""


def hold_out_speakers(
    files: list[Excerpt], data: Data
) -> tuple[list[Excerpt], list[Excerpt], dict[Part, Roles]]:
    """The clips to train on, the held-out speakers' enrolment, and their other clips, labelled by speaker."""
    assert data.hold_out
    said, least_s = _by_speaker(shuffled(files)), LEAST_CLIPS * data.duration_s
    able = [speaker for speaker, own in said.items() if sum(file.file_s for file in own) >= least_s]
    if len(able) < data.hold_out:
        raise InputError(
            f"data.hold_out is {data.hold_out}, but only {len(able)} speakers in {data.clips} have the "
            f"{least_s:g} s of speech that it takes. Lower `hold_out` or `clip_s`."
        )
    chosen = sorted(able, key=lambda speaker: seed_of("hold out", speaker))[: data.hold_out]
    enrolment: list[Excerpt] = []
    parts: dict[Part, Roles] = {"development": ([], []), "test": ([], [])}
    for index, speaker in enumerate(chosen):
        part: Part = "development" if index < DEVELOPMENT_SHARE * len(chosen) else "test"
        for role, clips in zip((enrolment, *parts[part]), _thirds(said[speaker]), strict=True):
            role += shuffled(clips)[:MOST_GENUINE]
    return windows((file for file in files if file.speaker not in chosen), overlap=True), enrolment, parts


def trials_of(speaker: str, clips: list[Excerpt]) -> list[Excerpt]:
    """The speaker's `clips` as `accept`, and others' as `reject`, to make up `TRIALS`."""
    said = _by_speaker(shuffled(clips, speaker))
    genuine = said.pop(speaker, [])
    # No impostor speaks twice before all have spoken once.
    impostors = [clip for turn in zip_longest(*said.values()) for clip in turn if clip]
    return [replace(clip, label="accept") for clip in genuine] + [
        replace(clip, label="reject") for clip in impostors[: TRIALS - len(genuine)]
    ]


def speakers_of(clips: list[Excerpt]) -> list[str]:
    return sorted({clip.speaker for clip in clips})


def _by_speaker(clips: list[Excerpt]) -> dict[str, list[Excerpt]]:
    said = defaultdict(list)
    for clip in clips:
        said[clip.speaker].append(clip)
    return said


def _thirds(sentences: list[Excerpt]) -> list[list[Excerpt]]:
    """Three lists that share no sample. With few sentences, each gives a third to every list."""
    if len(sentences) >= ROLES:
        return [windows(sentences[role::ROLES], overlap=True) for role in range(ROLES)]
    long = [sentence for sentence in sentences if sentence.file_s >= ROLES * sentence.duration_s]
    return [
        [
            replace(clip, start_s=round(clip.start_s + role * sentence.file_s / ROLES, 4))
            for sentence in long
            for clip in cut(sentence, sentence.file_s / ROLES - 1e-3, overlap=True)
        ]
        for role in range(ROLES)
    ]
