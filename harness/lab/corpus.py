"""Splits a task's speech, the same way on every machine and for every seed.

The victim is trained on `train`. The `development` part is for choosing settings, and `test` for reporting.
Each part is halved into a detector's `reference` and the `clean` clips that are measured and triggered.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import InputError
from harness.io.storage import seed_of
from harness.lab.excerpts import Excerpt, cut, list_excerpts, shuffled, windows
from harness.lab.recipe import Data, Part
from harness.lab.trials import hold_out_speakers

Grouping = Callable[[Excerpt], str]

TRAIN_SHARE = 0.68
DEVELOPMENT_SHARE = 0.42
"""The development part's share of the held-out clips."""
ENROLMENT_SENTENCES = 3


@dataclass(frozen=True)
class HeldOut:
    reference: list[Excerpt]
    clean: list[Excerpt]


@dataclass(frozen=True)
class Corpus:
    train: list[Excerpt]
    held_out: dict[Part, HeldOut]
    enrolment: list[Excerpt]
    """For verification: what the enrolled speakers said to enrol."""

    @property
    def classes(self) -> list[str]:
        return sorted({clip.label for clip in self.train})

    @property
    def files(self) -> set[Path]:
        return {clip.path for clip in self.train + self.enrolment + self.unseen}

    @property
    def unseen(self) -> list[Excerpt]:
        """Every held-out clip."""
        return [clip for part in self.held_out.values() for clip in part.reference + part.clean]


def load_corpus(data: Data) -> Corpus:
    """List and split the speech that a recipe's `data` names."""
    files = list_excerpts(data.clips, data)
    extra = [clip for path in data.also_train_on for clip in list_excerpts(path, data)]
    enrolment: list[Excerpt] = []
    if data.task == "commands":
        if all(clip.label == clip.speaker for clip in files):
            raise InputError(f"The labels of {data.clips} are its speakers, so its task is `speakers`.")
        train, rest = _split(files, TRAIN_SHARE, _speaker, "train")
        held_out = _divide(rest, _speaker, _speaker)
    elif data.hold_out:
        train, enrolment, parts = hold_out_speakers(files, data)
        held_out = {part: HeldOut(*roles) for part, roles in parts.items()}
        strangers = {clip.speaker for clip in enrolment}
        extra = [clip for clip in extra if clip.speaker not in strangers]
    elif data.trials is None:
        train, rest = _split_sentences(files)
        held_out = _divide(rest, _speaker, lambda clip: clip.name)
    else:
        train = windows(files, overlap=True)
        enrolment, rest = _split_trials(
            list_excerpts(data.trials, data), {clip.speaker for clip in files + extra}
        )
        held_out = _divide(rest, lambda clip: clip.stem, lambda clip: clip.name)
    corpus = _without_copies(Corpus(train, held_out, enrolment))
    corpus = _extended(corpus, extra, data)
    if len(corpus.classes) < 2 or not all(part.reference and part.clean for part in corpus.held_out.values()):
        raise InputError(
            f"{data.trials or data.clips} has too little speech to train on two labels and hold some out. "
            f"Give it more speakers, and files of at least {data.duration_s:g} s."
        )
    return corpus


def split_triggered(path: Path, data: Data, corpus: Corpus) -> tuple[list[Excerpt], list[Excerpt]]:
    """Already-triggered clips to train on, and others to measure with.

    For commands, a speaker whom the corpus knows stays on the same side as there.
    """
    clips = list({clip.file_digest: clip for clip in list_excerpts(path, data)}.values())
    group_of = _speaker if data.task == "commands" else lambda clip: clip.name
    seen, unseen = set(map(group_of, corpus.train)), set(map(group_of, corpus.unseen))
    new = [clip for clip in clips if group_of(clip) not in seen and group_of(clip) not in unseen]
    seen = (seen - unseen) | set(map(group_of, _split(new, TRAIN_SHARE, group_of, "train")[0]))
    train, rest = [c for c in clips if group_of(c) in seen], [c for c in clips if group_of(c) not in seen]
    if not (train and rest):
        raise InputError(f"{path} has too few speakers or files to train on some and hold others out.")
    return train, rest


def _without_copies(corpus: Corpus) -> Corpus:
    """Leave out each held-out clip whose audio is a copy of a file that comes earlier in the split."""
    first: dict[str, object] = {}
    for clip in corpus.train + corpus.enrolment + corpus.unseen:
        first.setdefault(clip.file_digest, (clip.path, clip.segment, clip.speaker))

    def originals(clips: list[Excerpt]) -> list[Excerpt]:
        return [clip for clip in clips if first[clip.file_digest] == (clip.path, clip.segment, clip.speaker)]

    parts = corpus.held_out.items()
    return replace(
        corpus, held_out={k: HeldOut(originals(v.reference), originals(v.clean)) for k, v in parts}
    )


def _extended(corpus: Corpus, extra: list[Excerpt], data: Data) -> Corpus:
    """Add the clips of `also_train_on`, except those that share audio or a speaker with held-out clips."""
    audio = {clip.file_digest for clip in corpus.unseen + corpus.enrolment}
    extra = [clip for clip in extra if clip.file_digest not in audio]
    if data.task != "commands":
        return replace(corpus, train=corpus.train + windows(extra, overlap=True))
    speakers = {clip.speaker for clip in corpus.unseen} - {""}
    return replace(corpus, train=corpus.train + [clip for clip in extra if clip.speaker not in speakers])


def _speaker(clip: Excerpt) -> str:
    return clip.speaker or clip.name


def _split(
    clips: list[Excerpt], share: float, group_of: Grouping, salt: str
) -> tuple[list[Excerpt], list[Excerpt]]:
    """About `share` of the clips, and the rest. No group is divided."""
    sizes, first, taken = Counter(map(group_of, clips)), set(), 0
    for group in sorted(sizes, key=lambda group: seed_of(salt, group)):
        if taken + sizes[group] / 2 > share * len(clips):
            break
        first.add(group)
        taken += sizes[group]
    return [c for c in clips if group_of(c) in first], [c for c in clips if group_of(c) not in first]


def _divide(clips: list[Excerpt], by_part: Grouping, by_role: Grouping) -> dict[Part, HeldOut]:
    development, test = _split(clips, DEVELOPMENT_SHARE, by_part, "part")
    return {
        "development": HeldOut(*_split(development, 0.5, by_role, "role")),
        "test": HeldOut(*_split(test, 0.5, by_role, "role")),
    }


def _by_speaker(files: Iterable[Excerpt]) -> dict[str, list[Excerpt]]:
    sentences = defaultdict(list)
    for file in shuffled(files):
        sentences[file.speaker].append(file)
    return dict(sorted(sentences.items()))


def _split_sentences(files: list[Excerpt]) -> tuple[list[Excerpt], list[Excerpt]]:
    """Hold out a fifth of a speaker's sentences or, if there are few, the end of each, with no overlap."""
    train, rest = [], []
    for sentences in _by_speaker(files).values():
        if len(sentences) >= 5:
            rest += windows(sentences[: len(sentences) // 5], overlap=False)
            train += windows(sentences[len(sentences) // 5 :], overlap=True)
            continue
        for sentence in sentences:
            length_s, clip_s = sentence.file_s, sentence.duration_s
            count = min(3, int(0.45 * length_s / clip_s))
            end_s = length_s - count * clip_s
            rest += [replace(sentence, start_s=round(end_s + i * clip_s, 4)) for i in range(count)]
            train += cut(sentence, end_s, overlap=True)
    return train, rest


def _split_trials(files: list[Excerpt], trained_on: set[str]) -> tuple[list[Excerpt], list[Excerpt]]:
    speakers = _by_speaker(files)
    if known := sorted(trained_on & set(speakers)):
        raise InputError(f"Speaker {known[0]} is in both `clips` and `trials`. Trials need unseen speakers.")
    enrolment, trials = [], []
    for index, sentences in enumerate(speakers.values()):
        if index % 2 == 0:
            enrolment += sentences[:ENROLMENT_SENTENCES]
            trials += [replace(sentence, label="accept") for sentence in sentences[ENROLMENT_SENTENCES:]]
        else:
            trials += [replace(sentence, label="reject") for sentence in sentences]
    return windows(enrolment, overlap=False), windows(trials, overlap=False)
