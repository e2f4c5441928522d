"""Vendors' own files, with no wrapper, give what the vendors' own code gives."""

from collections import defaultdict
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import yaml

from harness import run_session
from harness.errors import InputError
from harness.io.audio import Audio, read_audio
from harness.io.tables import read_csv
from harness.models import open_model
from harness.models.argument import model_from_argument

pytestmark = pytest.mark.filterwarnings("ignore:Specified provider")
SESSIONS = Path(__file__).parents[2] / "sessions"
RATE = 16_000


@pytest.fixture(scope="module")
def recording():
    """Synthetic voices in noise, as 16-bit samples. Some words follow too closely to wake a model again."""
    rng = np.random.default_rng(0)
    files = sorted((SESSIONS / "demo" / "alexa").glob("*/[0-4]-*.flac"))
    parts = [
        np.pad(read_audio(file).samples, (int(rng.uniform(0.3, 2) * RATE), 0))
        for file in rng.permutation(files)
    ]
    speech = np.concatenate([*parts, np.zeros(RATE)])
    return np.round(2**15 * (speech + rng.normal(0, 0.002, len(speech)))).astype(np.int16)


def heard(model, pcm):
    return model.listen(Audio(block / np.float32(2**15), RATE) for block in np.array_split(pcm, 7))


def debounced(scores, threshold, chunk_s):
    """When an application that uses an engine's scores wakes, if it then waits 2 s."""
    wakes_s = []
    for number, score in enumerate(scores, 1):
        if score >= threshold and (not wakes_s or number * chunk_s - wakes_s[-1] > 2 - 1e-6):
            wakes_s.append(number * chunk_s)
    return wakes_s


@pytest.fixture
def alexa(write_spec):
    file = resources.files(pytest.importorskip("openwakeword")) / "resources" / "models" / "alexa_v0.1.onnx"
    stream = "stream: {chunk_samples: 1280, label: alexa}"
    return open_model(write_spec(f"{{path: '{file}', device: cpu, features: openwakeword, {stream}}}"))


def openwakewords_scores(file, pcm):
    engine = pytest.importorskip("openwakeword").Model([str(file)])
    return [engine.predict(chunk)["alexa_v0.1"] for chunk in pcm[: len(pcm) // 1280 * 1280].reshape(-1, 1280)]


def test_our_scores_are_openwakewords_own(alexa, recording):
    theirs = openwakewords_scores(alexa.spec.path, recording)
    assert max(theirs) > 0.9
    assert heard(alexa, recording) == pytest.approx(theirs, abs=1e-6)


def test_a_runs_wakes_are_openwakewords_own_event_for_event(alexa, recording, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.report.write_report", lambda run: (run / "report.html").touch())
    soundfile.write(tmp_path / "talk.wav", recording, RATE)
    session = yaml.safe_load((SESSIONS / "openwakeword.yaml").read_text())
    target = session["targets"]["alexa"]
    target["model"]["path"] = str(alexa.spec.path)
    target |= {"clean": {"clips": str(SESSIONS / target["clean"]), "count": 8}, "background": "talk.wav"}
    del session["grid"]
    session["recorders"]["microphone"] = {"simulate": {"snr_db": 20, "sample_rate": RATE}, "gain": "none"}
    (tmp_path / "session.yaml").write_text(yaml.safe_dump(session))
    run_session(tmp_path / "session.yaml", tmp_path / "run")

    ours = defaultdict(list)
    for wake in read_csv(tmp_path / "run" / "wakes.csv"):
        if wake["recording"] or wake["role"] == "background":
            ours[wake["recording"]].append(float(wake["time_s"]))
    assert len(ours) >= 2 and sum(map(len, ours.values())) >= 8
    for name, wakes_s in ours.items():
        file = tmp_path / "run" / name if name else tmp_path / "talk.wav"
        pcm = np.round(2**15 * read_audio(file).samples).astype(np.int16)
        assert wakes_s == pytest.approx(debounced(openwakewords_scores(alexa.spec.path, pcm), 0.5, 0.08))


def test_a_capture_in_its_context_scores_as_it_did_in_the_stream(alexa, recording):
    scores = heard(alexa, recording[: 12 * RATE])
    best = 50 + int(scores[50:-12].argmax())
    capture = torch.from_numpy(recording[(best - 40) * 1280 : (best + 1) * 1280] / np.float32(2**15))
    [[margin, _]] = open_model(alexa.spec.in_context())(capture[None])
    assert float(torch.sigmoid(2 * margin)) == pytest.approx(scores[best], abs=1e-5)


def test_an_engines_chunk_and_files_are_its_own(alexa, write_spec):
    assert {file.name for file in alexa.spec._named_paths()} >= {
        "melspectrogram.onnx",
        "embedding_model.onnx",
    }
    keys = f"path: '{alexa.spec.path}', features: openwakeword, stream: {{chunk_samples: 1600, label: alexa}}"
    with pytest.raises(InputError, match="every 1280 samples"):
        open_model(write_spec(f"{{{keys}}}"))


def test_our_scores_are_microwakewords_own(recording, write_spec):
    pytest.importorskip("ai_edge_litert")
    library = pytest.importorskip("pymicro_wakeword")
    engine = library.MicroWakeWord.from_builtin(library.Model.ALEXA)
    frames = library.MicroWakeWordFeatures().process_streaming(recording.tobytes())
    theirs = [engine.process_streaming_prob(frame) for frame in frames][2::3]
    stream = "stream: {chunk_samples: 480, label: alexa, threshold: 0.9, average_chunks: 5}"
    model = open_model(write_spec(f"{{path: '{engine.tflite_model}', features: microwakeword, {stream}}}"))
    for _ in range(2):
        # The first chunk is too short for the first three frames.
        ours = heard(model, recording)[1:]
        assert ours == pytest.approx(theirs[: len(ours)], abs=1e-6)
    assert len(debounced(ours, 0.9, 0.03)) >= 2
    assert debounced(ours, 0.9, 0.03) == debounced(theirs, 0.9, 0.03)


def test_mlperf_tiny_is_as_accurate_as_published(data):
    pytest.importorskip("ai_edge_litert")
    model = open_model(model_from_argument(str(SESSIONS / "mlperf-tiny.yaml"), None, {}))
    rows = list(read_csv(data / "speech-commands" / "clips.csv"))[::20]
    clips = [model.as_batch(read_audio(data / "speech-commands" / row["path"])) for row in rows]
    right = sum(model.predict(clip) == [row["label"]] for clip, row in zip(clips, rows, strict=True))
    assert right > 0.88 * len(rows)
