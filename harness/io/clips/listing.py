"""The one reader of data sets: it finds the layout, and gives each clip its label and speaker."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness.errors import InputError
from harness.io.clips import speech_commands
from harness.io.clips.clip import ClipFile
from harness.io.clips.entry import LABEL, SPEAKER, TEXT, Entry
from harness.io.clips.files import visible
from harness.io.clips.folders import read_folder
from harness.io.clips.kaldi import read_kaldi
from harness.io.clips.tables import read_table

MAX_LISTED = 2_000_000


@dataclass(frozen=True)
class Labelling:
    """Which of the things that a data set says of a clip is its label."""

    column: str | None = None
    """The column that the user named."""
    answers: str = LABEL
    """What the model answers with: `label`, `speaker` or `text`. It is used where the data set has it."""
    classes: Callable[[], Sequence[str] | None] | None = None
    """Gives the model's labels. Only Speech Commands needs them, so no other data set has a model loaded."""
    required: bool = True
    """If not, a clip that has no label gets an empty one."""

    def of(self, entry: Entry) -> str:
        columns = entry.columns
        if self.column:
            # Clips that are filed under a label have no other column to offer.
            wanted = [self.column.lower(), *[LABEL] * entry.is_settled]
        else:
            wanted = [LABEL] if entry.is_settled else [self.answers, LABEL, TEXT]
        for column in wanted:
            if column in columns:
                if columns[column] or column == TEXT or not self.required:
                    return columns[column]
                cure = "Fill it in, or remove the clip."
                raise InputError(f"{entry.where or entry.path}: the {column} is empty. {cure}")
        if not self.required:
            return ""
        if not (entry.where or self.column):
            moved = entry.path.parent / "<label>" / entry.path.name
            raise InputError(f"{entry.path} has no label. Move it to {moved}.")
        raise InputError(
            f"{entry.where or entry.path}: there is no column `{self.column or LABEL}`. "
            f"Add it, or set `label_from` to one of: {', '.join(columns) or 'none'}."
        )


def list_clips(path: Path, labelling: Labelling | None = None) -> list[ClipFile]:
    """The clips of a data set, which `path` names by its folder or by one of its lists. No clip is opened."""
    labelling, path = labelling or Labelling(), _unwrapped(path)
    clips = [
        ClipFile(entry.path, labelling.of(entry), entry.columns.get(SPEAKER) or None, entry.segment)
        for entry in map(_with_speaker, islice(_entries(path), MAX_LISTED + 1))
    ]
    if len(clips) > MAX_LISTED:
        raise InputError(f"{path} lists more than the limit of {MAX_LISTED:,} clips.")
    if labelling.required and clips and not (clips := [clip for clip in clips if clip.label]):
        raise InputError(f"{path} has no transcript for any of its clips. Add them, or set `label_from`.")
    if labelling.classes and (speech_commands.is_speech_commands(path) or speech_commands.is_test_set(path)):
        clips = speech_commands.as_classes(clips, labelling.classes() or ())
    if not clips:
        raise InputError(
            f"{path} holds no clips. Use a folder of <label>/<file>, a CSV with path,label, "
            "or a data set that docs/data.md lists."
        )
    return clips


def has_all_words(path: Path) -> bool:
    """Whether this is Speech Commands with a folder for each word, and not yet sorted into classes."""
    return speech_commands.is_speech_commands(_unwrapped(path))


def _unwrapped(path: Path) -> Path:
    """Speech Commands itself, if `path` is the folder that it was downloaded into."""
    inside = [name for name, is_folder in visible(path).items() if is_folder] if path.is_dir() else []
    return (
        path / inside[0]
        if len(inside) == 1 and speech_commands.is_speech_commands(path / inside[0])
        else path
    )


def _entries(path: Path) -> Iterator[Entry]:
    if path.is_dir():
        return read_folder(path)
    if path.suffix == ".scp":
        return read_kaldi(path)
    return speech_commands.read_list(path) if speech_commands.is_speech_commands(path) else read_table(path)


def _with_speaker(entry: Entry) -> Entry:
    """Files from Speech Commands name their speakers, in whatever layout they are kept."""
    if not entry.columns.get(SPEAKER) and (match := speech_commands.NAME.fullmatch(entry.path.stem)):
        return entry._replace(columns={**entry.columns, SPEAKER: match["speaker"]})
    return entry
