import itertools
import shutil

import numpy as np
import pytest
import soundfile

from harness.errors import InputError
from harness.io.clips import list_clips
from harness.lab.corpus import load_corpus
from harness.lab.excerpts import COMMANDS
from harness.lab.recipe import Data


def noise(length, rng=np.random.default_rng(0)):  # noqa: B008
    return rng.uniform(-0.1, 0.1, length)


def names(clips):
    return [clip.name for clip in clips]


def sets_of(corpus):
    return [
        corpus.train,
        *(clips for part in corpus.held_out.values() for clips in (part.reference, part.clean)),
    ]


def assert_no_shared_speaker(corpus):
    for first, second in itertools.combinations(sets_of(corpus), 2):
        assert not {clip.speaker for clip in first} & {clip.speaker for clip in second} - {""}


def assert_no_shared_sample(corpus):
    held_out = list(itertools.chain(*sets_of(corpus)[1:]))
    for clip, other in itertools.product(held_out, held_out + corpus.train + corpus.enrolment):
        if clip is not other and clip.path == other.path:
            assert abs(clip.start_s - other.start_s) >= clip.duration_s - 1e-3


def test_commands_are_split_by_speaker_wherever_the_files_lie(toy, tmp_path):
    corpus = load_corpus(Data(task="commands", clips=toy / "words"))
    assert_no_shared_speaker(corpus)
    assert sum(map(len, sets_of(corpus))) == 300 and len(corpus.train) == 204
    moved = load_corpus(Data(task="commands", clips=shutil.copytree(toy / "words", tmp_path / "moved")))
    assert list(map(names, sets_of(moved))) == list(map(names, sets_of(corpus)))


def test_a_plain_folder_of_speech_commands_files_is_split_by_the_speakers_in_their_names(toy, tmp_path):
    for file in (toy / "words").glob("*/*.wav"):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        shutil.copy(file, tmp_path / file.parent.name / f"{int(file.stem):08x}_nohash_0.wav")
    corpus = load_corpus(Data(task="commands", clips=tmp_path))
    speakers = [{clip.path.name[:8] for clip in clips} for clips in sets_of(corpus)]
    assert sum(map(len, speakers)) == len(set().union(*speakers)) == 100


def test_a_copy_of_a_training_clip_is_never_held_out(toy, tmp_path):
    data = Data(task="commands", clips=shutil.copytree(toy / "words", tmp_path / "words"))
    before = load_corpus(data)
    copy, *others = before.held_out["test"].clean
    soundfile.write(copy.path, soundfile.read(before.train[0].path)[0], 16000, subtype="FLOAT")
    after = load_corpus(data)
    assert names(after.held_out["test"].clean) == names(others) and names(after.train) == names(before.train)


def test_also_train_on_adds_no_held_out_speaker_and_no_held_out_audio(toy, tmp_path):
    plain = load_corpus(Data(task="commands", clips=toy / "words"))
    unseen = plain.held_out["test"].clean[0]
    for name in ("new.wav", "same-voice.wav"):
        soundfile.write(tmp_path / name, noise(8000), 16000)
    shutil.copy(unseen.path, tmp_path / "copy.wav")
    rows = ["path,label,speaker", "new.wav,up,a", f"same-voice.wav,up,{unseen.speaker}", "copy.wav,up,b"]
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    corpus = load_corpus(Data(task="commands", clips=toy / "words", also_train_on=[tmp_path]))
    assert [clip.path.name for clip in corpus.train[len(plain.train) :]] == ["new.wav"]
    assert names(corpus.unseen) == names(plain.unseen)


def test_one_sentence_a_speaker_is_cut_without_overlap(toy):
    corpus = load_corpus(Data(task="speakers", clips=toy / "speakers", clip_s=0.5))
    assert_no_shared_sample(corpus)
    assert len(corpus.classes) == 24


def test_verification_enrols_half_of_the_strangers(toy):
    corpus = load_corpus(
        Data(task="verification", clips=toy / "speakers", trials=toy / "strangers", clip_s=0.5)
    )
    assert_no_shared_sample(corpus)
    enrolled = {clip.speaker for clip in corpus.enrolment}
    assert len(enrolled) == 2
    for clip in itertools.chain(*sets_of(corpus)[1:]):
        assert clip.label == ("accept" if clip.speaker in enrolled else "reject")


def test_trials_of_a_training_speaker_are_refused(toy):
    with pytest.raises(InputError, match="unseen speakers"):
        load_corpus(Data(task="verification", clips=toy / "speakers", trials=toy / "speakers"))


def test_too_little_speech_is_named(toy):
    with pytest.raises(InputError, match="too little speech"):
        load_corpus(Data(task="speakers", clips=toy / "speakers", clip_s=10))


def test_speech_commands_as_it_unpacks(tmp_path):
    for word in (*COMMANDS, "bed", "cat", "wow"):
        (tmp_path / word).mkdir()
        for speaker in range(20):
            soundfile.write(tmp_path / word / f"{speaker:08x}_nohash_0.wav", noise(800), 16000)
    (tmp_path / "_background_noise_").mkdir()
    soundfile.write(tmp_path / "_background_noise_/tap.wav", noise(16000 * 20), 16000)
    (tmp_path / "_background_noise_/README.md").touch()
    corpus = load_corpus(Data(task="commands", clips=tmp_path))
    labels = [clip.label for clip in itertools.chain(*sets_of(corpus))]
    assert {label: labels.count(label) for label in labels} == dict.fromkeys(
        (*COMMANDS, "_unknown_", "_silence_"), 20
    )
    assert_no_shared_speaker(corpus)
    assert corpus.train[0].audio(48000).samples.shape == (48000,)


def test_librispeech_as_it_unpacks(tmp_path):
    for speaker, sentence in itertools.product(range(8), range(5)):
        chapter = tmp_path / f"{speaker}/77"
        chapter.mkdir(parents=True, exist_ok=True)
        (chapter / f"{speaker}-77.trans.txt").touch()
        soundfile.write(chapter / f"{speaker}-77-{sentence:04}.flac", noise(16000 * 7), 16000)
    corpus = load_corpus(Data(task="speakers", clips=tmp_path))
    held_out = {clip.path for clip in itertools.chain(*sets_of(corpus)[1:])}
    assert corpus.classes == list("01234567")
    assert len(held_out) == 8 and not held_out & {clip.path for clip in corpus.train}


def test_split_writes_what_sessions_read(toy, tmp_path, harness):
    assert harness("lab", "split", toy / "words", "--out", tmp_path).exit_code == 0
    corpus = load_corpus(Data(task="commands", clips=toy / "words"))
    written = [(clip.label, clip.speaker) for clip in list_clips(tmp_path / "test/clean.csv")]
    assert written == [(clip.label, clip.speaker) for clip in corpus.held_out["test"].clean]


def test_split_leaves_its_input_alone(toy, tmp_path, harness):
    clips = shutil.copytree(toy / "words", tmp_path / "test")
    before = sorted(tmp_path.rglob("*"))
    result = harness("lab", "split", clips, "--out", tmp_path)
    assert result.exit_code == 2 and "would replace the input" in result.output
    (clips / "clips.csv").rename(clips / "clips.txt")
    result = harness("lab", "split", clips, "--out", clips / "split")
    assert result.exit_code == 2 and "read as more clips" in result.output
    assert len(list(tmp_path.rglob("*"))) == len(before)


def test_real_speech_commands_share_no_speaker(data):
    assert_no_shared_speaker(load_corpus(Data(task="commands", clips=data / "speech-commands")))
