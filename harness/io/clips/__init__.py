"""Users' labelled clips: listing a data set as downloaded, and reading a clip that is fit to measure."""

from harness.io.clips.clip import MAX_CLIP_S, MIN_CLIP_S, ClipFile, UnusableClip, read_clip
from harness.io.clips.entry import as_label
from harness.io.clips.files import audio_files, visible_files
from harness.io.clips.folders import OWN_TABLE
from harness.io.clips.listing import Labelling, has_all_words, list_clips
from harness.io.clips.speech_commands import NOISE, SILENCE, UNKNOWN

__all__ = [
    "MAX_CLIP_S",
    "MIN_CLIP_S",
    "NOISE",
    "OWN_TABLE",
    "SILENCE",
    "UNKNOWN",
    "ClipFile",
    "Labelling",
    "UnusableClip",
    "as_label",
    "audio_files",
    "has_all_words",
    "list_clips",
    "read_clip",
    "visible_files",
]
