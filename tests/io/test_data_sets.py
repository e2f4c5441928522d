"""Public data sets, in the layouts in which they unpack."""

import json
import time

import av
import numpy as np
import pytest
import soundfile

from harness.errors import InputError
from harness.io.clips import Labelling, UnusableClip, list_clips

NOISE = np.random.default_rng(0).integers(-3000, 3000, 48000) / 2**15
TWELVE = ["_silence_", "_unknown_", "yes", "no"]


def make(root, files):
    """Text files from strings, and for any other value 3 s of audio."""
    for name, text in files.items() if isinstance(files, dict) else dict.fromkeys(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            soundfile.write(root / name, NOISE, 16000, format="NIST" if name.endswith(".WAV") else None)
        else:
            (root / name).write_text(text, encoding="utf-8")
    return root


def said(path, **labelling):
    return [(clip.label, clip.speaker) for clip in list_clips(path, Labelling(**labelling))]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def commands(tmp_path):
    words = ["yes/0a7c2a8d_nohash_0.wav", "no/1b88bf70_nohash_1.wav", "cat/0a7c2a8d_nohash_0.wav"]
    files = dict.fromkeys([*words, "_background_noise_/tap.wav"]) | {
        "testing_list.txt": "\r\n".join(words[1:])
    }
    return make(tmp_path / "speech_commands_v0.02", files | {"_background_noise_/README.md": ""})


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (TWELVE, [*["_silence_"] * 3, "_unknown_", "no", "yes"]),
        (["yes", "no", "<unknown>"], ["<unknown>", "no", "yes"]),
        (["yes", "no"], ["no", "yes"]),
        (None, ["cat", "no", "yes"]),
        (["YES", "NO", "_unknown_"], ["cat", "no", "yes"]),
    ],
)
def test_speech_commands_gets_the_models_classes(commands, classes, labels):
    for folder in (commands, commands.parent):
        assert [label for label, _ in said(folder, classes=lambda: classes)] == labels


def test_speech_commands_lists_and_noise(commands):
    assert said(commands / "testing_list.txt", classes=lambda: TWELVE) == [
        ("no", "1b88bf70"),
        ("_unknown_", "0a7c2a8d"),
    ]
    seconds = list_clips(commands, Labelling(classes=lambda: TWELVE))[:3]
    np.testing.assert_array_equal(np.concatenate([clip.read().samples for clip in seconds]), NOISE)
    assert len({clip.digest() for clip in seconds}) == len({clip.group for clip in seconds}) == 3


def test_noise_that_is_already_cut_into_clips_stays_whole(commands):
    for name, length in (("tap", 15000), ("hum", 24000)):
        soundfile.write(commands / f"_background_noise_/{name}.wav", NOISE[:length], 16000)
    clips = list_clips(commands, Labelling(classes=lambda: ["_background_noise_", "yes"]))
    assert [len(clip.read().samples) for clip in clips] == [24000, 15000, 48000]


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (["silence", "unknown", "yes"], ["silence", "unknown", "unknown", "yes"]),
        (["unknown", "yes"], ["unknown", "unknown", "yes"]),
    ],
)
def test_the_published_test_set_gets_the_models_classes(tmp_path, classes, labels):
    clips = ["_silence_/1.wav", "_unknown_/cat_0a7c2a8d_nohash_0.wav", "go/a.wav", "yes/b.wav"]
    make(tmp_path, dict.fromkeys([*clips, "LICENSE", "README.md"], ""))
    assert [label for label, _ in said(tmp_path, classes=lambda: classes)] == labels


def test_no_other_data_set_loads_the_model_or_hides_a_mistyped_label(tmp_path):
    make(tmp_path, ["yse/a.wav", "_unknown_/learn_964c7c9e_nohash_0.wav"])
    assert said(tmp_path, classes=pytest.fail) == [("_unknown_", "964c7c9e"), ("yse", None)]


def test_common_voice(tmp_path):
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\n"
    rows = ['ann\ta.mp3\t1\t"Stop, she said.\t2\n', 'bob\tb.mp3\t2\t"Go" is short."\t2\n']
    files = {
        "validated.tsv": header + "".join(rows) + "cy\tb.mp3\t3\t\t0\n",
        "test.tsv": header + rows[1],
        "other.tsv": header,
    }
    make(tmp_path / "en", files | dict.fromkeys(["clips/a.mp3", "clips/b.mp3", "clips/unvalidated.mp3"]))
    both = [('"Stop, she said.', "ann"), ('"Go" is short."', "bob")]
    assert said(tmp_path) == said(tmp_path / "en") == both
    assert said(tmp_path / "en/test.tsv") == both[1:]
    assert said(tmp_path, answers="speaker") == [("ann", "ann"), ("bob", "bob"), ("cy", "cy")]


@pytest.mark.parametrize(
    "metadata",
    [
        {"metadata.csv": "file_name,transcription,speaker_id,intent\naudio/a.wav,lights on,7,on\n"},
        {
            "metadata.jsonl": lines(
                {"file_name": "audio/a.wav", "transcription": "lights on", "speaker_id": 7, "intent": "on"}
            )
        },
    ],
)
def test_hugging_face_metadata(tmp_path, metadata):
    for part in ("train", "test"):
        make(tmp_path / "data" / part, metadata | {"audio/a.wav": None})
    assert said(tmp_path) == [("lights on", "7")] * 2
    assert said(tmp_path / "data/test", column="Intent") == [("on", "7")]
    with pytest.raises(InputError, match=r"metadata.*no column `mood`.*intent"):
        said(tmp_path, column="mood")


def test_parts_of_a_hugging_face_folder_are_not_its_labels(tmp_path):
    make(tmp_path, ["train/yes/a.wav", "test/no/b.wav"])
    assert said(tmp_path) == [("no", None), ("yes", None)]
    make(tmp_path, {"metadata.csv": "file_name,speaker\ntrain/yes/a.wav,ann\n"})
    assert said(tmp_path) == [("yes", "ann")]


def test_a_folder_of_labels_is_not_taken_for_something_else(tmp_path):
    beside = {"metadata.csv": "id,age\n1,30\n", "manifest.json": '{\n"version": 1}'}
    make(tmp_path, beside | dict.fromkeys(["alexa/1_ann_2.wav", "test/day 2/b.wav"]))
    assert said(tmp_path) == said(tmp_path, answers="speaker") == [("alexa", None), ("test", None)]


@pytest.mark.parametrize(
    ("table", "speaker"),
    [
        ({"clips.csv": "path,label,speaker\nno/a.wav,no,ann\n"}, "ann"),
        ({"clips.csv": "path,speaker\nno/a.wav,ann\n"}, "ann"),
        ({"clips.csv": "date,notes\n"}, None),
        ({"metadata.csv": "file_name,label\n"}, None),
        ({"metadata.csv": "file_name,transcription,speaker_id\nno/a.wav,No!,ann\n"}, "ann"),
    ],
)
def test_a_table_in_a_folder_of_labels_hides_no_clip_and_changes_no_label(tmp_path, table, speaker):
    make(tmp_path, table | dict.fromkeys(["no/a.wav", "yes/b.wav"], ""))
    assert said(tmp_path) == [("no", speaker), ("yes", None)]


def test_a_tables_transcripts_and_other_labels_hold_in_a_folder_of_labels(tmp_path):
    make(tmp_path, {"metadata.csv": "file_name,text\nann/a.wav,No!\n", "ann/a.wav": "", "bob/b.wav": ""})
    assert said(tmp_path, answers="text") == [("No!", None)]
    make(tmp_path, {"clips.csv": "path,label\nann/a.wav,no\n"})
    assert said(tmp_path) == [("no", None)]


def test_a_name_that_repeats_its_folder_holds_no_speaker(tmp_path):
    make(tmp_path, dict.fromkeys(["ann/ann_take_1.wav", "103/103_1240_0.wav"], ""))
    assert said(tmp_path, answers="speaker") == [("103", None), ("ann", None)]


def test_your_own_csv_keeps_its_labels_for_any_model(tmp_path):
    make(tmp_path, {"a.wav": None, "clips.csv": "path,label,speaker,text\na.wav,yes,ann,oh yes\n"})
    assert said(tmp_path, answers="text") == said(tmp_path, answers="speaker") == [("yes", "ann")]
    assert said(tmp_path, column="text") == [("oh yes", "ann")]


@pytest.mark.parametrize("delimiter", "\t,")
@pytest.mark.parametrize("notes", [['"5 inch', "", ""], ['"open', "", 'shut"'], ["", "", '"last']])
def test_a_stray_quote_swallows_no_row(tmp_path, delimiter, notes):
    rows = [["path", "notes", "label"], *([f"{n}.wav", note, f"l{n}"] for n, note in enumerate(notes))]
    make(
        tmp_path,
        {"list.tsv": "\n".join(map(delimiter.join, rows))} | dict.fromkeys(["0.wav", "1.wav", "2.wav"], ""),
    )
    assert [label for label, _ in said(tmp_path / "list.tsv")] == ["l0", "l1", "l2"]


def test_a_quoted_cell_may_hold_line_breaks(tmp_path):
    make(tmp_path, {"a.wav": "", "clips.csv": 'notes,path,label\n"one,\ntwo, three",a.wav,yes\n,a.wav,no\n'})
    assert said(tmp_path) == [("yes", None), ("no", None)]


def kaldi(root, source, **files):
    files = {"wav.scp": f"call {source}\n", "text": "call  lights on\n", "utt2spk": "call ann\n"} | files
    make(root, ["my audio/call.flac", "call.flac"])
    return make(root / "data/test", files)


@pytest.mark.parametrize(
    "source",
    [
        "my audio/call.flac",
        "flac -c -d -s call.flac |",
        "/opt/kaldi/tools/sph2pipe -f wav -p -c 1 call.flac|",
        'sox "my audio/call.flac" -t wav -r 16000 -b 16 - |',
        "ffmpeg -i call.flac -f wav -ar 16000 -ab 16 -ac 1 - |",
    ],
)
def test_kaldi(tmp_path, source):
    folder = kaldi(tmp_path, source)
    assert said(folder) == said(folder / "wav.scp") == [("lights on", "ann")]
    np.testing.assert_array_equal(list_clips(folder)[0].read().samples, NOISE)


@pytest.mark.parametrize(
    "source", ["touch {}/ran |", "sox call.flac -t wav - speed 0.9 |", "cat call.flac | sox - -t wav - |"]
)
def test_a_kaldi_pipe_is_never_run(tmp_path, source):
    with pytest.raises(InputError, match=r"wav.scp:1: .*never run"):
        list_clips(kaldi(tmp_path, source.format(tmp_path)))
    assert not (tmp_path / "ran").exists()


def test_kaldi_segments_and_channels(tmp_path):
    segments = "a call 0.5 1.25 0\nb call 2 -1 1\n"
    folder = kaldi(tmp_path, "two.wav", segments=segments, text="a up\nb down", utt2spk="a ann\nb bob")
    soundfile.write(tmp_path / "two.wav", np.stack([NOISE, NOISE[::-1]], axis=1), 16000)
    first, second = list_clips(folder)
    assert said(folder) == [("up", "ann"), ("down", "bob")]
    np.testing.assert_array_equal(first.read().samples, NOISE[8000:20000])
    np.testing.assert_array_equal(second.read().samples, NOISE[::-1][32000:])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"segments": "a other 0 1"}, "segments:1: .*no recording `other`"),
        ({"segments": "a call 2 1"}, "does not end after"),
        ({"segments": "a call 0,5 1"}, "`0,5` is not a time"),
        ({"segments": "a call 0 1"}, "no transcript for any"),
        ({"text": "call a\ncall b"}, "text:2: `call` is listed twice"),
        ({"wav.scp": "call raw.1.ark:17"}, "Kaldi archive"),
    ],
)
def test_a_broken_kaldi_folder_is_refused_at_its_line(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        list_clips(kaldi(tmp_path, "call.flac", **files))


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.WAV", "a.mka"])
def test_nemo_offsets_and_durations(tmp_path, name):
    if name == "a.mka":
        encode_lossless(tmp_path / name)
    else:
        make(tmp_path, [name])
    spans = [{"duration": 3.0}, {"duration": 2.996}, {"offset": 1, "duration": 0.5}, {"offset": 2.5}]
    spans += [{"offset": 2, "duration": 2}, {"offset": 4}]
    rows = ({"audio_filepath": name, "text": "go on", "speaker": None} | span for span in spans)
    *clips, long, late = list_clips(
        make(tmp_path, {"test_manifest.json": lines(*rows)}) / "test_manifest.json"
    )
    for clip, samples in zip(clips, [NOISE, NOISE, NOISE[16000:24000], NOISE[40000:]], strict=True):
        np.testing.assert_array_equal(clip.read().samples, samples)
    for clip in (long, late):
        with pytest.raises(UnusableClip, match=r"ends before the segment does \(\d s to"):
            clip.read()


def encode_lossless(path):
    with av.open(str(path), "w", format="matroska") as container:
        stream = container.add_stream("flac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray((NOISE[None] * 2**15).astype("i2"), format="s16", layout="mono")
        frame.sample_rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


def test_nemo_has_a_label_for_a_classifier_and_a_text_for_a_transcriber(tmp_path):
    row = {"audio_filepath": str(tmp_path / "a.wav"), "command": "yes", "text": "oh yes", "speaker_id": 3}
    make(tmp_path, {"a.wav": "", "manifest.json": lines(row)})
    assert (said(tmp_path), said(tmp_path, answers="text")) == ([("yes", "3")], [("oh yes", "3")])
    make(tmp_path, {"manifest.json": lines(row) + "{broken\n"})
    with pytest.raises(InputError, match=r"manifest.json:2: this is not a JSON object"):
        said(tmp_path)


def test_librispeech(tmp_path):
    for subset, speaker in (("dev-clean", "84"), ("test-clean", "61")):
        files = {f"{speaker}-7-0000.flac": None, f"{speaker}-7.trans.txt": f"{speaker}-7-0000 GO ON\n"}
        make(tmp_path / "LibriSpeech" / subset / speaker / "7", files)
    assert said(tmp_path) == said(tmp_path / "LibriSpeech") == [("84", "84"), ("61", "61")]
    assert said(tmp_path / "LibriSpeech/dev-clean", answers="text") == [("GO ON", "84")]


def test_timit(tmp_path):
    prompt = "0 46797 She had your dark suit.\n"
    make(tmp_path / "TRAIN/DR1/FCJF0", {"SA1.WAV": None, "SA1.WAV.wav": None, "SA1.TXT": prompt})
    make(tmp_path / "test/dr2/mabw0", {"sa1.wav": None, "sa1.txt": prompt})
    assert sorted(said(tmp_path)) == [("FCJF0", "FCJF0"), ("mabw0", "mabw0")]
    [clip] = list_clips(tmp_path / "TRAIN", Labelling(answers="text"))
    assert (clip.label, clip.path.read_bytes()[:4]) == ("She had your dark suit.", b"NIST")
    np.testing.assert_array_equal(clip.read().samples, NOISE)


@pytest.mark.parametrize(
    "name", ["7_03_32.wav", "recordings/7_03_32.wav", "7/7_03_32.wav", "data/03/7_03_32.wav"]
)
def test_labels_in_file_names(tmp_path, name):
    assert said(make(tmp_path, [name])) == [("7", "03")]
    assert said(tmp_path, column="speaker") == [("03", "03")]


def test_a_loose_file_has_no_label(tmp_path):
    with pytest.raises(InputError, match="has no label"):
        said(make(tmp_path, ["0a7c2a8d_nohash_0.wav"]))
    assert said(tmp_path, required=False) == [("", "0a7c2a8d")]


def test_listing_is_quick(tmp_path):
    make(
        tmp_path,
        {"clips/a.mp3": "", "test.tsv": "client_id\tpath\tsentence\n" + 'ann\ta.mp3\t"Go\n' * 20_000},
    )
    start_s = time.process_time()
    assert len(list_clips(tmp_path)) == 20_000
    assert time.process_time() - start_s < 3
