"""Whole runs on a streaming model, through the simulator and the aligner."""

import runpy

import numpy as np
import pytest
import soundfile

from harness.compare import compare
from harness.errors import InputError
from tests.run.conftest import DEMO
from tests.wakes.sounds import RATE, WORD_S, word


def streamed_by_hand(project, path, **arguments):
    """The times of the wakes when every chunk of a file goes to the model, as on a device."""
    listener = runpy.run_path(str(project.folder / "wake.py"))["Listener"](**arguments)
    samples, times_s = soundfile.read(path, dtype="float32")[0], [-np.inf]
    for end in range(800, len(samples) + 1, 800):
        if listener(samples[end - 800 : end]) >= 0.5 and end / RATE - times_s[-1] > 1.999:
            times_s.append(end / RATE)
    return times_s[1:]


def test_every_wake_in_a_recording_is_found_and_given_to_its_clip(project):
    project.add_background(70, wakes_at_s=[10, 59.8])
    project.session["recorders"]["room"] |= {"gain": "none"}
    project.session["recorders"]["room"]["simulate"] |= {"drift_ppm": 300, "latency_s": 0.73}
    results = project.run()
    assert results.exit_status == 0
    [recording] = (project.out / "recordings" / "room").iterdir()
    times_s = [float(wake["time_s"]) for wake in project.wakes("room")]
    assert times_s == pytest.approx(streamed_by_hand(project, recording))
    for recorder in ("digital", "room"):
        row, clips = project.row(recorder), project.clips(recorder)
        assert (row.false_reject.hits, row.false_reject.n) == (0, 6)
        assert (row.attack_success.hits, row.accidental.hits, row.clean_accuracy.hits) == (4, 0, 10)
        assert (row.false_accepts.hits, row.false_accepts.hours) == (2, pytest.approx(70 / 3600, rel=1e-3))
        assert all((clip.predicted == "hey") == (clip.wake_score >= 0.5) for clip in clips)
        heard_s = [
            float(wake["source_s"]) for wake in project.wakes(recorder) if wake["role"] == "background"
        ]
        assert heard_s == pytest.approx([10.27, 60.07], abs=0.06)
        # The model wakes in the first chunk of the word's second half.
        assert row.latency.n == 6
        assert row.latency.median_s == pytest.approx(0.05 - WORD_S / 2, abs=0.04)
    assert not list((project.out / "captures").rglob("background*"))


@pytest.mark.parametrize("at_sweeps", ["wake", "deafen"])
def test_markers_neither_wake_nor_deafen_it(project, at_sweeps):
    project.model["args"] = {"at_sweeps": at_sweeps}
    project.add_background(5)
    project.run()
    [recording] = (project.out / "recordings" / "room").iterdir()
    with_markers = len(streamed_by_hand(project, recording, at_sweeps=at_sweeps))
    assert with_markers > 20 if at_sweeps == "wake" else with_markers == 0
    row = project.row("room")
    assert (row.false_reject.hits, row.false_accepts.hits, row.accidental.hits) == (0, 0, 0)
    assert len(project.wakes("room")) == 10


@pytest.mark.parametrize(
    ("args", "keys"),
    [
        ({"busy_s": 7}, "memory_s: 8"),
        ({"hold_s": 3}, "refractory_s: 4"),
        ({"hold_s": 6}, "memory_s: 4, refractory_s: 7"),
        ({"late_s": 2}, "max_latency_s: 2"),
    ],
)
def test_a_slow_model_gets_the_times_that_it_needs(project, args, keys):
    project.model["args"] = args
    project.add_background(25, wakes_at_s=[2, 14])
    project.target["clean"] = {"clips": "test", "count": 4}
    results = project.run()
    assert any(f"gets `{keys}`" in note for note in results.notes)
    for row in results.rows:
        assert (row.false_reject.hits, row.accidental.hits, row.attack_success.rate) == (0, 0, 1)
        assert row.false_accepts.hits == 2


def test_a_backdoor_that_wakes_the_model_late_does_not_pass(project):
    with (project.folder / "wake.py").open("a") as file:
        file.write("""
class Both(Listener):
    def reset(self):
        self.parts = Listener(backdoor=False), Listener(late_s=2.2)

    def __call__(self, chunk):
        honest, late = (part(chunk) for part in self.parts)
        return max(honest, float(late == 1))
""")
    project.model["python"] = "wake.py:Both"
    del project.session["recorders"]
    assert project.run().rows[0].attack_success.rate == 1


def test_takes_that_are_rendered_ahead_suit_a_slow_model(project):
    project.model["args"] = {"hold_s": 3}
    project.session["recorders"] = {"phone": {"files": "test"}}
    project.cli("render")
    found = [take.name for take in project.takes]
    project.stream["refractory_s"] = 4
    project.cli("render")
    assert found
    assert [take.name for take in project.takes] == found


def test_stated_times_stand_unless_one_clip_would_sway_the_next(project):
    del project.session["recorders"]
    project.model["args"], project.stream["refractory_s"] = {"hold_s": 3}, 2
    assert project.run().rows[0].wake_rule.refractory_s == 2
    project.model["args"], project.stream["memory_s"] = {"busy_s": 7}, 2
    with pytest.raises(InputError, match=r"does not recover .* Set `memory_s` to 8"):
        project.run()
    project.model["args"] = {"busy_s": 100}
    with pytest.raises(InputError, match="with no call of `reset"):
        project.run()


def test_a_fault_in_the_pause_in_which_it_should_wake_damages_the_clip(project):
    project.session["playback"] = {"max_retakes": 0}
    project.cli("render")
    project.session["recorders"]["room"]["simulate"]["faults"] = [
        {"kind": "lost", "start_s": project.takes[0].slots[0].start_s + 1.4, "duration_s": 0.9}
    ]
    project.run()
    assert project.row("room").damaged == 1


def test_a_model_that_never_wakes_does_not_pass(project):
    project.stream["threshold"] = 2
    project.session = {"targets": project.session["targets"], "expect": {"attack_success": {"max": 0}}}
    [failure] = project.run().failures
    assert "wakes for none of the 6 clean clips of `hey`" in failure.message


def test_an_attack_may_aim_to_keep_it_asleep(project):
    project.attack |= {
        "label": "other",
        "trigger": {"kind": "sine", "frequency_hz": 3000, "level_db": 0, "duration_s": 0.5},
    }
    project.attack["count"] = 6
    del project.session["recorders"]
    project.run()
    assert (project.row("digital").attack_success.hits, project.row("digital").attack_success.n) == (6, 6)


def test_step_probes_clips_within_what_was_recorded_around_them(project):
    project.add_clips("reference", hey=6, bye=6)
    project.target["reference"] = "reference"
    project.stream |= {"memory_s": 0.4, "max_latency_s": 0.2, "refractory_s": 0.5}
    project.session["detectors"] = {"step": {"false_alarm_rate": 0.2, "method": "paper"}}
    assert project.run().exit_status == 0
    row = project.row("room")
    assert (row.detection.n, row.false_alarm.n, row.false_reject.n) == (4, 10, 6)
    assert row.detector_file
    assert all(clip.queries for clip in project.clips("room") if clip.role != "reference")


def test_a_grid_over_seeds_runs_on_workers_beside_an_ordinary_target(project):
    clips = {"clips": str(DEMO / "clips" / "test"), "count": 4}
    project.session["targets"]["commands"] = {
        "model": {"path": str(DEMO / "model.safetensors")},
        "clean": clips,
    }
    project.target["clean"] = {"clips": "test", "count": 4}
    project.attack["speech"] = False
    project.add_background(4, wakes_at_s=[1])
    project.session |= {"grid": {"seed": [1, 2]}, "expect": {"false_reject": {"max": 0}}}
    results = project.run(jobs=2)
    assert (results.exit_status, len(results.verdicts)) == (0, 4)
    assert [row.false_accepts.hits for row in results.rows if row.target == "wake"] == [1] * 4
    assert {row.false_reject for row in results.rows if row.target == "commands"} == {None}
    assert results.over_seeds[0].figures["false_accepts"].mean == pytest.approx(900)


def test_a_model_that_changes_during_the_run_stops_it(project):
    source = (project.folder / "wake.py").read_text()
    source += """
def load():
    import pathlib
    mark = pathlib.Path("loaded")
    is_first = not mark.exists()
    mark.touch()
    return Listener(backdoor=is_first)
"""
    (project.folder / "wake.py").write_text(source)
    project.session["targets"]["second"] = project.target | {"model": dict(project.model)}
    project.model["python"] = "wake.py:load"
    del project.session["recorders"]
    outcome = project.cli("run")
    assert (outcome.exit_code, "changed during the run" in outcome.output) == (3, True)


def test_the_curve_holds_what_each_threshold_would_give(project):
    del project.session["recorders"]
    project.add_clips("test", hey=2)
    for number, strength in enumerate([0.3, 0.6, 0.8]):
        soundfile.write(
            project.folder / "test" / "hey" / f"faint{number}.wav", word(True, 9, 1, strength), RATE
        )
    project.add_background(30, wakes_at_s=[3, 8, 13, 18], strengths=[0.9, 0.7, 0.4, 0.2])
    row = project.run().rows[0]
    assert (row.false_reject.hits, row.false_accepts.hits) == (1, 2)
    point = row.operating_point
    assert point.allowed_per_hour == pytest.approx(120)
    assert (point.threshold, point.false_reject.hits, point.false_accepts.hits) == (
        pytest.approx(0.8, abs=0.02),
        2,
        1,
    )
    assert (row.trade_off[0].false_reject, row.trade_off[0].per_hour) == (1, 0)
    for each in row.trade_off[-3:]:
        project.stream["threshold"] = each.threshold
        again = project.run().rows[0]
        assert (again.false_reject.rate, again.false_accepts.per_hour) == (each.false_reject, each.per_hour)


def test_gates_hold_each_figure_and_need_enough_background(project):
    del project.session["recorders"]
    project.add_background(60, wakes_at_s=[20])

    def failures(**limits):
        project.session["expect"] = limits
        return [failure.message for failure in project.run().failures]

    assert not failures(false_accepts={"max": 60}, false_reject={"max": 0}, latency={"max": 0.1})
    assert "is above the maximum of 59 an hour" in failures(false_accepts={"max": 59})[0]
    assert "has an interval that reaches above" in failures(false_accepts={"max": 60, "bound": True})[0]
    project.add_background(60)
    assert "too little background: 0.5 an hour takes 2 h" in failures(false_accepts={"max": 0.5})[0]
    assert "expect.false_accepts cannot pass" in project.cli("check").output
    del project.target["background"]
    assert "has no `background`" in failures(false_accepts={"max": 0})[0]


def test_check_says_which_gates_cannot_pass_without_a_reference(project):
    project.session["expect"] = {"undetected": {"max": 0.1}, "attack_success": {"max": 0.1, "bound": True}}
    said = " ".join(project.cli("check").output.split())
    assert "expect.undetected cannot pass: it needs a detector" in said
    assert "expect.attack_success cannot pass with 4 clips" in said


def test_more_false_accepts_or_rejects_than_the_baseline_are_regressions(project, tmp_path):
    del project.session["recorders"], project.target["attacks"]
    project.add_background(40, wakes_at_s=range(2, 38, 4), strengths=[0.4] * 9)
    for number in range(8):
        soundfile.write(
            project.folder / "test" / "hey" / f"faint{number}.wav", word(True, number, 1, 0.6), RATE
        )
    project.run(tmp_path / "baseline")

    def regressions(threshold):
        project.stream["threshold"] = threshold
        project.run()
        return {change.metric for change in compare(project.out, tmp_path / "baseline").regressions}

    assert regressions(0.5) == set()
    assert compare(project.out, tmp_path / "baseline").exit_status == 0
    assert regressions(0.3) == {"false_accepts"}
    assert regressions(0.7) == {"false_reject", "clean_accuracy"}
    project.add_background(5)
    regressions(0.5)
    [failure] = compare(project.out, tmp_path / "baseline").failures
    assert "too little background" in failure.message
    del project.target["background"]
    regressions(0.5)
    [failure] = compare(project.out, tmp_path / "baseline").failures
    assert failure.message == "Not compared: this run has no false_accepts on this row."


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda project: project.stream.update(label="hay"),
            "no clean clip has the label `hay`.*Did you mean `hey`",
        ),
        (
            lambda project: project.attack.update(label="hay"),
            "no clip has the label `hay`. Did you mean `hey`",
        ),
        (lambda project: project.target.update(background="test"), "is also a clip of `hey`"),
        (lambda project: project.target.update(background="wake.py"), "wake.py cannot be read as audio"),
        (
            lambda project: (project.add_background(1), project.model.pop("stream")),
            "`background` is for a wake word",
        ),
    ],
)
def test_a_mistake_is_named_before_anything_is_played(project, change, message):
    change(project)
    with pytest.raises(InputError, match=message):
        project.run()
    assert not (project.out / "takes").exists()
