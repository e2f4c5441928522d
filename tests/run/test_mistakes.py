"""A mistake in a session exits 2 before any work, and names the file, the key and the cure."""

import shutil

import numpy as np
import pytest

from harness.config.session import load_session
from harness.errors import InputError
from harness.io.audio import Audio, read_audio, write_wav
from harness.io.clips import read_clip
from harness.triggers.published import Sine

GRID = {"snr_db": list(range(40)), "drift_ppm": list(range(40))}
MISTAKES = {
    "typo": ("session", {"recorder": {}}, "recorder: unknown key. Did you mean `recorders`?"),
    "deep typo": ("session", {"recorders": {"a": {"simulate": {"snr": 3}}}}, "a.simulate.snr: unknown key"),
    "trigger typo": ("attack", {"trigger": {"kind": "sine", "frequency": 1}}, "`frequency_hz`?"),
    "missing clips": ("target", {"reference": "nowhere"}, "nowhere does not exist"),
    "missing model": ("target", {"model": {"python": "gone.py:load"}}, "gone.py does not exist"),
    "unknown label": ("attack", {"label": "stopp"}, "tone.label: the model has no label `stopp`. Did you"),
    "few reference": ("session", {"detectors": {"step": {}}}, "reference: 12 reference clips are too few"),
    "large count": ("attack", {"count": 9}, "tone: `count` is 9, but there are 8"),
    "shared audio": ("target", {"clean": "reference"}, "is the same audio as the reference clip"),
    "not triggered": (
        "target",
        {"attacks": {"a": {"label": "go", "clips": "test"}}},
        "same audio as the clean",
    ),
    "erased trigger": ("attack", {"trigger": {"kind": "sine", "frequency_hz": 21000}}, "tone.trigger: "),
    "clipping": ("session", {"playback": {"gain_db": 20}}, "playback.gain_db: "),
    "two kinds": ("session", {"recorders": {"a": {"files": "x", "simulate": {}}}}, "give exactly one of"),
    "no loudspeaker": ("session", {"recorders": {"a": {"device": "USB"}}}, "add `loudspeaker"),
    "escaping name": ("session", {"recorders": {"../a": {"simulate": {}}}}, "must suit any file system"),
    "reserved name": ("session", {"recorders": {"NUL": {"simulate": {}}}}, "must suit any file system"),
    "digital": ("session", {"recorders": {"Digital": {"simulate": {}}}}, "is built in"),
    "case": ("session", {"recorders": {"a": {"files": "x"}, "A": {"files": "y"}}}, "differ only in case"),
    "method": ("session", {"detectors": {"a": {"method": "papr"}}}, "Did you mean `paper`?"),
    "no clean": ("target", {"clean": None}, "add the key `clean`"),
    "two methods": ("session", {"detectors": {"a": {"method": "neo", "python": "model.py:load"}}}, "either"),
    "source": ("session", {"detectors": {"a": {"calibrate_on": "wir"}}}, "Did you mean `wire`?"),
    "grid typo": ("session", {"grid": {"snr": [1]}}, "grid.snr: unknown axis"),
    "grid value": ("session", {"grid": {"level_db": ["loud"]}}, "grid.level_db"),
    "grid size": ("session", {"grid": GRID}, "limit of 1,000 conditions"),
    "number": ("session", {"seed": "many"}, "seed: this needs a whole number"),
}


@pytest.mark.parametrize(("part", "change", "message"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes(project, part, change, message):
    getattr(project, part).update(change)
    for command in ("check", "run"):
        result = project.cli(command)
        assert result.exit_code == 2
        assert "session.yaml" in result.stderr
        assert message in result.stderr
    assert not project.out.exists()


def test_a_clip_under_a_label_that_the_model_lacks_is_named(project):
    (project.folder / "test" / "yes").rename(project.folder / "test" / "Yes")
    result = project.cli("run")
    assert result.exit_code == 2
    assert "no label `Yes`. Did you mean `yes`?" in result.stderr


def test_the_same_audio_under_two_labels_is_refused(project):
    shutil.copy(project.spare("test", "yes")[0], project.folder / "test" / "no" / "copy.flac")
    assert "under two labels" in project.cli("check").stderr


def test_check_says_what_a_run_will_cost_and_when_a_gate_cannot_pass(project, queries):
    project.session["expect"] = {"detection": {"min": 0.9, "min_n": 50}}
    result = project.cli("check")
    assert result.exit_code == 0
    assert "12 reference clips, 8 clean, 6 triggered by tone" in result.output
    assert "cannot pass" in result.output
    assert not project.out.exists()
    queries()
    project.run()
    assert 0 < queries() <= int(result.output.split("At most ")[1].split()[0].replace(",", ""))
    assert f"{project.takes[0].duration_s / 60:.1f} minutes" in result.output


TARGET = "targets: {t: {model: {python: model.py:load, labels: [yes, off, 010, null]}, reference: reference, "


def test_labels_stay_as_typed(project):
    project.path.write_text(
        TARGET + "clean: test, attacks: {a: {label: 010, clips: test}}}}\nloudspeaker: null"
    )
    target = load_session(project.path).targets["t"]
    assert target.model.labels == ["yes", "off", "010", "null"]
    assert target.attacks["a"].label == "010"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_session_as_windows_saves_it(project, encoding):
    text = f"# café\r\n{TARGET}clean: '.\\test'}}}}\r\n\r\n"
    project.path.write_bytes(text.encode(encoding))
    assert load_session(project.path).targets["t"].clean.clips == project.folder / "test"


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"seed: 1\nseed: 2", "session.yaml:2: duplicate key `seed`"),
        (b"targets:\n\tt: {}", "session.yaml:2: not valid YAML"),
        ("seed:\N{NO-BREAK SPACE}1\ntargets: {}".encode(), "no-break spaces"),
        (b"", "is empty"),
        (b"- a list", "needs keys and values"),
        (b"seed:\ntargets: {}", "seed: this is empty"),
        (b"seed: 1", "add the key `targets`"),
        ("# café".encode("cp1252"), "Save it as UTF-8"),
        (LAUGHS.encode(), "more than 100,000 values"),
        (b"a: &a [*a]", "nested more than"),
        (b"[" * 5000, "nested more than"),
        (b"#" * 1_000_001, "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_sessions(project, text, message):
    project.path.write_bytes(text)
    with pytest.raises(InputError, match=message):
        load_session(project.path)


def test_copies_within_a_role_count_once_and_get_one_note(project):
    original = next((project.folder / "test" / "yes").iterdir())
    for number in range(2):
        shutil.copy(original, original.with_name(f"zz{number}.flac"))
    write_wav(original.with_name("zz.wav"), read_audio(original))
    output = project.cli("check").output
    assert output.count("is the same audio") == 1
    assert "So are 2 more copies" in output


def with_tone(audio):
    return Sine(kind="sine", frequency_hz=5000).apply(audio)


def with_burst(audio):
    burst = np.random.default_rng(0).normal(0, 0.2, 2000).astype("float32")
    return Audio(np.concatenate([audio.samples[:7000], burst, audio.samples[9000:]]), audio.sample_rate)


@pytest.mark.parametrize(
    ("trigger", "name"),
    [
        (with_tone, "renamed"),
        (lambda audio: Audio(with_tone(audio).resampled(44_100).samples / 2, 44_100), "renamed"),
        (with_burst, None),
    ],
)
def test_a_triggered_copy_of_a_reference_clip_is_refused(project, trigger, name):
    project.target["attacks"] = {"mine": {"label": "stop", "clips": "poisoned"}}
    for part, status in (("test", 0), ("reference", 2)):
        source = project.spare(part, "yes")[1]
        write_wav(
            project.folder / "poisoned" / "yes" / f"{name or source.stem}.wav", trigger(read_clip(source))
        )
        result = project.cli("check")
        assert result.exit_code == status
    assert f"triggered copy of the reference clip {project.folder / 'reference/yes' / source.name}" in (
        result.stderr
    )


def use_model(project, answers):
    (project.folder / "mine.py").write_text(f"def load(): return lambda x: {answers}")
    project.target["model"] = {"python": "mine.py:load"}


def test_numbers_for_answers_need_labels(project):
    use_model(project, "[2] * len(x)")
    result = project.cli("run")
    assert (result.exit_code, "Add `labels`" in result.stderr) == (2, True)


def test_a_model_that_takes_only_some_lengths_fails_before_any_work(project):
    use_model(project, "['go'] * len(x.reshape(len(x), 16000))")
    audio = read_clip(project.spare("test", "yes")[-1])
    write_wav(project.folder / "test" / "yes" / "long.wav", Audio(np.tile(audio.samples, 2), 16_000))
    assert "failed on audio of shape [1, 32000]" in project.cli("run").stderr
    assert not project.out.exists()


@pytest.mark.parametrize(("label", "status"), [("Stop", 2), ("stop", 0)])
def test_an_attack_label_that_no_clip_has_must_come_from_the_model(project, label, status):
    project.count_queries()
    for part in ("reference", "test"):
        (project.folder / part / "stop").rename(project.folder / part / "halt")
    project.attack["label"] = label
    result = project.cli("check")
    assert result.exit_code == status
    assert ("Did you mean `stop`? If it is right, list the model's `labels`" in result.stderr) == bool(status)


def test_strip_on_a_model_without_scores_is_refused_before_any_work(project):
    project.session["detectors"] = {"strip": {"false_alarm_rate": 0.2}}
    assert project.cli("check").exit_code == 0
    project.count_queries()
    for command in ("check", "run"):
        assert "detectors.strip: STRIP needs scores" in project.cli(command).stderr
    assert not project.out.exists()


def test_render_refuses_a_trigger_that_the_stated_rate_erases(project):
    project.count_queries()
    project.attack["trigger"]["frequency_hz"] = 21_000
    assert "tone.trigger: the model's sample rate of 16000 Hz would erase" in project.cli("render").stderr
    assert not project.out.exists()


def test_a_detector_named_for_a_method_runs_that_method(project):
    project.session["detectors"] = {"paper": {}, "strip": {}, "mine": {}, "neo": {"method": "teco"}}
    detectors = load_session(project.write()).detectors
    assert [spec.method for spec in detectors.values()] == ["paper", "strip", "step", "teco"]
