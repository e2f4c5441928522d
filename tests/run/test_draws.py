"""Which clips a session gets, and the false-alarm rate that rests on that."""

import shutil
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner

from harness.cli import main
from harness.evaluate.mix import weigh_labels
from harness.io.audio import Audio, read_audio, write_wav
from harness.io.clips import list_clips
from harness.io.storage import file_digest, key_of
from harness.io.tables import read_csv
from harness.plan import PlanState, make_plan
from harness.plan.draw import draw_order, mix_of_draw
from step.threshold import calibrate, split

SIZES = Counter({"other": 800} | dict.fromkeys("abcdefghij", 20))


def benign_scores(labels, rng):
    """The commonest label scores highest, as `_unknown_` does."""
    return rng.normal(size=len(labels)) + 2 * (np.array(labels) == "other")


@pytest.mark.parametrize("clean_count", [None, 400])
def test_a_reference_from_an_imbalanced_pool_holds_the_false_alarm_rate(clean_count):
    pool = {f"{label}{index}": label for label, size in SIZES.items() for index in range(size)}
    rng, rates = np.random.default_rng(0), []
    for seed in range(30):
        reference = draw_order(pool, seed, mix_of_draw(SIZES, clean_count and clean_count + 120))[:120]
        rest = {clip: label for clip, label in pool.items() if clip not in reference}
        clean = [pool[clip] for clip in draw_order(rest, seed)[:clean_count]]
        threshold = calibrate(benign_scores([pool[clip] for clip in reference], rng)[split(120, seed)], 0.05)
        rates.append(np.mean(benign_scores(clean, rng) > threshold))
    assert np.mean(rates) < 0.065


def test_a_reference_with_another_mix_of_labels_is_weighted_to_the_clean_clips():
    reference, clean = list(SIZES) * 50, list(SIZES.elements())
    rng, plain, weighted = np.random.default_rng(0), [], []
    for seed in range(30):
        held = split(len(reference), seed)
        weights = np.array(weigh_labels(reference, held, clean, 0.05).weights)
        scores, tested = benign_scores(reference, rng)[held], benign_scores(clean, rng)
        plain.append(np.mean(tested > calibrate(scores, 0.05)))
        weighted.append(np.mean(tested > calibrate(scores, 0.05, weights[held])))
    assert np.mean(plain) > 0.2 and 0.01 < np.mean(weighted) < 0.06


def test_mixes_that_differ_only_by_chance_get_no_weights_and_a_scarce_label_is_named():
    balanced = list(SIZES) * 6
    assert weigh_labels(balanced, split(66, 0), balanced[:40], 0.05) == (None, None)
    assert weigh_labels(balanced, split(66, 0), list(SIZES.elements()), 0.05).scarce_label == "other"


def test_a_session_draws_its_reference_in_the_pools_own_mix(project):
    for part in ("reference", "test"):
        for path in project.spare(part, "yes"):
            shutil.copyfile(path, project.folder / "reference" / "yes" / f"{part}-{path.name}")
    project.target |= {"reference": {"clips": "reference", "count": 16}, "clean": "reference"}
    [target] = make_plan(project.write()).targets
    assert Counter(clip.file.label for clip in target.reference) == {"yes": 10, "go": 2, "no": 2, "stop": 2}


def test_an_attack_with_a_new_label_draws_its_clips_again(project):
    del project.session["recorders"]
    project.run()
    project.attack["label"] = "go"
    assert project.run().rows == project.run(project.folder / "fresh").rows
    assert {clip.label for clip in project.clips("digital") if clip.attack} == {"no", "stop", "yes"}


def test_a_room_trigger_follows_the_response_that_its_profile_names(project):
    def clips_with_echo(at):
        response = np.zeros(4000, np.float32)
        response[[0, at]] = 1, 0.7
        write_wav(project.folder / "response.wav", Audio(response, 16000))
        project.run()
        return {clip.clip_id for clip in project.clips("digital") if clip.attack}

    del project.session["recorders"]
    (project.folder / "room.yaml").write_text("impulse_response: response.wav")
    project.attack["trigger"] = {"kind": "room", "file": "room.yaml"}
    assert clips_with_echo(800).isdisjoint(clips_with_echo(3000))


def test_detect_and_run_split_one_reference_alike(project):
    del project.session["recorders"]
    [row] = project.run().rows
    options = ["--reference", project.folder / "reference", "--csv", project.folder / "detected.csv"]
    arguments = ["detect", project.folder / "test", "--model", project.path, "--false-alarm-rate", 0.2]
    assert CliRunner().invoke(main, list(map(str, arguments + options))).exit_code == 0
    detected = list(read_csv(project.folder / "detected.csv"))
    assert float(detected[0]["threshold"]) == row.threshold
    scores = [clip.score for clip in project.clips("digital") if clip.role == "clean"]
    assert sorted(float(line["score"]) for line in detected) == pytest.approx(sorted(scores), abs=1e-5)


def test_the_last_bit_of_the_clips_changes_no_draw(project):
    def draws():
        plan = make_plan(project.write())
        [target] = plan.targets
        held_out = [clip.file.path.stem for clip in target.reference if clip.clip_id in target.held_out]
        return held_out, [(clip.file.path.stem, clip.role) for clip in plan.playlist.values()]

    before = draws()
    for path in list(project.folder.glob("*/*/*.flac")):
        write_wav(path.with_suffix(".wav"), Audio(np.nextafter(read_audio(path).samples, 2), 16000))
        path.unlink()
    assert draws() == before


@pytest.mark.parametrize("suffix", [".flac", ".wav"])
def test_a_copy_of_a_reference_clip_is_left_out_of_the_clean_ones(project, suffix):
    original, copy = project.spare("reference", "yes")[0], project.folder / "test" / "yes" / f"copy{suffix}"
    shutil.copy(original, copy) if suffix == ".flac" else write_wav(copy, read_audio(original))
    plan = make_plan(project.write())
    assert copy not in {clip.file.path for clip in plan.targets[0].tested}
    assert plan.notes == [
        f"{copy.name} is the same audio as the reference clip {original.name}, and is left out."
    ]
    copy.rename(project.folder / "test" / "no" / copy.name)
    assert "under two labels" in project.cli("check").stderr


@pytest.mark.parametrize(
    ("trigger", "clips"), [({"kind": "cluster"}, 20), ({"kind": "cluster", "tone": 3}, 1)]
)
def test_cluster_plays_each_of_its_tones_once(project, trigger, clips):
    project.attack["trigger"] = trigger
    assert [row.attack_success.n for row in project.run().rows] == [clips, clips]


def test_triggered_clips_in_the_reference_are_named(project):
    from harness.triggers.published import Sine

    del project.session["recorders"]
    shutil.copytree(project.spare("reference", "go")[0].parents[1], project.folder / "all")
    poisoned = [
        sorted((project.folder / "all" / label).iterdir())[0] for label in ("yes", "no", "up", "on", "go")
    ]
    for path in poisoned:
        write_wav(path.with_suffix(".wav"), Sine(frequency_hz=5000).apply(read_audio(path)))
        path.unlink()
    project.target["reference"], project.session["detectors"] = "all", {"step": {}}
    [row] = project.run().rows
    named = {f"{path.parent.name}/{path.stem}.wav" for path in poisoned}
    assert row.detection.rate == 1
    assert {clip.source for clip in project.clips("digital") if clip.reason} == named
    assert all(name in row.notes[0] for name in named)


@pytest.mark.parametrize(("label", "kept"), [("stop", True), ("go", False)])
def test_an_attacks_draw_from_format_1_is_kept_if_it_suits_the_label(project, label, kept):
    pool = {file_digest(file.path): file for file in list_clips(project.folder / "test")}
    drawn = [digest for digest, file in pool.items() if file.label == "go"]
    state = PlanState(draws={key_of("commands/attacks/tone", 0, 2, False, sorted(pool)): drawn})
    project.attack |= {"label": label, "count": 2}
    for _ in range(2):
        [target] = make_plan(project.write(), state).targets
        assert ({clip.file.label for clip in target.tested if clip.attack} == {"go"}) == kept
