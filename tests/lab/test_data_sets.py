"""The lab on data sets whose speakers are not their top folders."""

import numpy as np
import soundfile

from harness.io.clips import list_clips
from harness.lab.corpus import load_corpus
from harness.lab.recipe import Data

RNG = np.random.default_rng(0)


def test_timit_is_split_by_its_speakers(tmp_path, harness):
    speakers = {f"MAB{letter}0" for letter in "ABCDEFGH"}
    for number, speaker in enumerate(sorted(speakers)):
        (folder := tmp_path / "TIMIT/TRAIN" / f"DR{number % 2 + 1}" / speaker).mkdir(parents=True)
        for sentence in range(5):
            soundfile.write(folder / f"SX{sentence}.WAV", RNG.uniform(-0.1, 0.1, 33000), 16000, format="NIST")
    command = ["lab", "split", tmp_path / "TIMIT", "--out", tmp_path / "split"]
    refused = harness(*command)
    assert refused.exit_code == 2 and "its task is `speakers`" in refused.output
    assert harness(*command, "--task", "speakers").exit_code == 0
    assert {clip.label for table in tmp_path.glob("split/*/*.csv") for clip in list_clips(table)} == speakers


def test_each_kaldi_segment_is_a_clip_of_its_own(tmp_path):
    samples = RNG.integers(-3000, 3000, (40, 8000)) / 2**15
    soundfile.write(tmp_path / "all.wav", samples.ravel(), 8000)
    (tmp_path / "wav.scp").write_text("all all.wav")
    for name, value in {
        "segments": lambda n: f"all {n} {n + 1}",
        "text": lambda n: ["up", "down"][n % 2],
        "utt2spk": lambda n: n // 2,
    }.items():
        (tmp_path / name).write_text("".join(f"u{n} {value(n)}\n" for n in range(40)))
    corpus = load_corpus(Data(task="commands", clips=tmp_path))
    assert len({clip.name for clip in corpus.train + corpus.unseen}) == 40
    assert not {clip.speaker for clip in corpus.train} & {clip.speaker for clip in corpus.unseen}
    for clip in corpus.unseen:
        number = 2 * int(clip.speaker) + (clip.label == "down")
        np.testing.assert_array_equal(clip.audio(8000).samples, samples[number])
