"""Clips and their lists, as people really save them."""

import pickle
import unicodedata

import numpy as np
import pytest
import soundfile

from harness.errors import InputError
from harness.io.clips import MAX_CLIP_S, UnusableClip, list_clips, read_clip
from harness.io.tables import read_csv, write_csv

TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)
CLEAN = "path,label,speaker\nmy clips/café.WAV,010,ann\nmy clips/b.wav,off,\n"
FORMS = {
    "windows line ends": CLEAN.replace("\n", "\r\n").encode(),
    "old mac line ends": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "title": ("My clips,,\n\n" + CLEAN).encode(),
    "capitals": CLEAN.replace("path,label,speaker", "Path, LABEL ,Speaker").encode(),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n").encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "backslashes": CLEAN.replace("/", "\\").encode(),
    "quotes": CLEAN.replace("010", '"010"').encode(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
}


@pytest.fixture
def table(tmp_path):
    (tmp_path / "my clips").mkdir()
    for name in ("café.WAV", "b.wav"):
        soundfile.write(tmp_path / "my clips" / name, TONE, 16000)
    return tmp_path / "clips.csv"


@pytest.mark.parametrize("saved", FORMS.values(), ids=FORMS)
def test_every_form_of_csv_gives_the_clean_result(table, saved):
    table.write_bytes(saved)
    clips = [(clip.path.name, clip.label, clip.speaker) for clip in list_clips(table)]
    assert clips == [("café.WAV", "010", "ann"), ("b.wav", "off", None)]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (b"my clips/b.wav,off\n", "no header row"),
        (b"path,label\nmy clips/c.wav,off\n", r"csv:2: .*c\.wav does not exist"),
        (b"path,label\nmy clips/b.wav,\n", "csv:2: the label is empty"),
        (b"path,label\nmy clips/b.wav,yes, please\n", "csv:2: more cells"),
        (b"path,label\n", "holds no clips"),
    ],
)
def test_an_ambiguous_csv_is_refused_with_the_cause(table, saved, message):
    table.write_bytes(saved)
    with pytest.raises(InputError, match=message):
        list_clips(table)


def test_a_folder_ignores_what_systems_leave_in_it(tmp_path):
    names = [
        "yes/a.WAV",
        "yes/day 2/b.flac",
        "yes/._a.WAV",
        "yes/Thumbs.db",
        ".DS_Store",
        "__MACOSX/yes/a.wav",
    ]
    for name in [*names, "README.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "yes" / "loop").symlink_to(tmp_path)
    assert [(clip.path.name, clip.label) for clip in list_clips(tmp_path)] == [
        ("a.WAV", "yes"),
        ("b.flac", "yes"),
    ]


@pytest.mark.parametrize(
    ("name", "subtype", "channels"),
    [
        ("a.wav", "PCM_24", 2),
        ("a.wav", "PCM_32", 1),
        ("a.wav", "DOUBLE", 6),
        ("a.wav", "PCM_16", 12),
        ("a.wav", "FLOAT", 8),
        ("a.flac", "PCM_16", 2),
        ("a.aiff", "PCM_16", 1),
    ],
)
def test_depth_and_channels_do_not_change_a_clip(tmp_path, name, subtype, channels):
    soundfile.write(tmp_path / name, np.tile(TONE[:, None], channels), 44100, subtype=subtype)
    audio = read_clip(tmp_path / name)
    assert audio.sample_rate == 44100
    np.testing.assert_allclose(audio.samples, TONE, atol=1e-4)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (TONE[:0], "is empty"),
        (TONE * 0, "is silent"),
        (TONE * np.nan, "NaN"),
        (TONE[:100], "shorter than"),
        (np.ones(8000 * (MAX_CLIP_S + 1)), "longer than"),
    ],
    ids=["empty", "silent", "nan", "short", "long"],
)
def test_an_unusable_clip_is_named(tmp_path, samples, message):
    soundfile.write(tmp_path / "bad.wav", samples, 8000, subtype="FLOAT")
    with pytest.raises(UnusableClip, match=f"bad.wav.*{message}") as caught:
        read_clip(tmp_path / "bad.wav")
    assert message in caught.value.fault and "bad.wav" not in caught.value.fault
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("sample_rate", [8000, 16000, 44100])
def test_a_clip_at_the_limit_is_accepted(tmp_path, sample_rate):
    soundfile.write(tmp_path / "long.flac", np.full(sample_rate * MAX_CLIP_S, 0.1), sample_rate)
    assert read_clip(tmp_path / "long.flac").duration_s == MAX_CLIP_S


def test_speech_commands_names_say_who_spoke_unless_a_column_does(tmp_path):
    (tmp_path / "yes").mkdir()
    for name in ("0a7c2a8d_nohash_0.wav", "0a7c2a8d_nohash_12.flac", "other.wav"):
        (tmp_path / "yes" / name).touch()
    assert [clip.speaker for clip in list_clips(tmp_path)] == ["0a7c2a8d", "0a7c2a8d", None]
    (tmp_path / "clips.csv").write_text(
        "path,label,speaker\nyes/0a7c2a8d_nohash_0.wav,yes,ann\nyes/0a7c2a8d_nohash_12.flac,yes,\n"
    )
    assert [clip.speaker for clip in list_clips(tmp_path / "clips.csv")] == ["ann", "0a7c2a8d"]


CUTS = [
    (f"cut.{suffix}", share)
    for suffix in ("wav", "flac", "aiff", "mp3", "ogg", "caf", "w64")
    # In an MP3, a smaller loss passes for the encoder's padding.
    for share in (0, 0.5, 0.9 if suffix == "mp3" else 0.99)
]


@pytest.mark.parametrize(("name", "share"), CUTS)
def test_a_truncated_clip_is_named(tmp_path, name, share):
    path = tmp_path / name
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 48000), 16000)
    assert read_clip(path).duration_s == pytest.approx(3, abs=0.1)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UnusableClip, match=name):
        read_clip(path)


def test_text_stays_text_in_a_spreadsheet_and_reads_back_exactly(tmp_path):
    labels = ["=1+1", "-x", "@a", "'=quoted", "'tis", "a,b\nc"]
    write_csv(tmp_path / "out.csv", ["label", "score"], [{"label": label, "score": -1.5} for label in labels])
    assert "\n'=1+1,-1.5" in (tmp_path / "out.csv").read_text()
    assert [row["label"] for row in read_csv(tmp_path / "out.csv")] == labels


def test_an_iphones_memo_in_a_folder_is_a_clip(tmp_path):
    (tmp_path / "yes").mkdir()
    (tmp_path / "yes" / "New Recording.qta").touch()
    assert [clip.path.name for clip in list_clips(tmp_path)] == ["New Recording.qta"]
