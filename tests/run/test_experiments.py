"""The attacker's own loudspeaker, and grids over seeds and triggers, through whole runs."""

import statistics
from pathlib import Path

import numpy as np
import pytest
import soundfile

from harness.config.session import load_session
from harness.errors import InputError
from harness.io.audio import read_wav, rms, to_db, to_gain
from harness.io.yaml import located
from harness.results import read_clips
from harness.rig.simulated import SimulateSpec, simulate

OFFICE = str(Path(__file__).parents[2] / "calibration" / "rooms" / "office.yaml")


@pytest.fixture
def project(project):
    project.session["detectors"] = {}
    return project


def captures(project, recorder, attack, **where):
    """The captures of an attack, or of the clean clips, by their source file."""
    return {
        clip.source: read_wav(project.out / clip.capture).samples
        for clip in project.clips(recorder)
        if clip.attack == attack and all(getattr(clip, key) == value for key, value in where.items())
    }


def test_the_attackers_distance_moves_the_trigger_and_leaves_the_speech_and_digital_alone(project):
    project.attack["trigger"] |= {"onset_s": 0.3}
    project.target["attacks"]["apart"] = project.attack | {"source": "attacker"}
    project.session["recorders"] = {"air": {"simulate": {"attacker": {"distance_m": 4}}}}
    project.run()
    clean, mixed, apart = (captures(project, "digital", attack) for attack in (None, "tone", "apart"))
    assert len(apart) == 6 and all((apart[source] == mixed[source]).all() for source in apart)
    late = round(3 / 343 * 16000)
    for source, heard in captures(project, "air", "apart").items():
        trigger = mixed[source] - clean[source]
        np.testing.assert_allclose(heard, clean[source] + np.roll(trigger, late) / 4, atol=2e-3)
    for source, heard in captures(project, "air", "tone").items():
        np.testing.assert_allclose(heard, mixed[source], atol=2e-3)

    [take] = project.takes
    attackers = soundfile.read(take.playback)[0][:, 1]
    assert np.count_nonzero(attackers) == pytest.approx(6 * 0.15 * 16000, rel=0.1)
    assert np.abs(attackers).max() == pytest.approx(to_gain(-10 - 12), rel=0.01)


def test_a_trigger_with_no_speech_is_played_once_unless_its_onset_varies(project):
    alone = project.attack | {"speech": False}
    varied = alone | {"source": "attacker", "trigger": alone["trigger"] | {"onset_s": "random"}}
    project.target["attacks"] = {"fixed": alone, "varied": varied}
    project.session["recorders"] = {
        "air": {"simulate": {"room": OFFICE, "snr_db": 30, "attacker": {"distance_m": 2}}}
    }
    assert project.run().exit_status == 0
    assert [project.row("air", attack=name).attack_success.n for name in ("fixed", "varied")] == [1, 6]
    for samples in captures(project, "digital", "varied").values():
        assert np.ptp(np.flatnonzero(samples)) == pytest.approx(0.15 * 16000, abs=3)
    assert project.row("air", attack="varied").attack_success.hits >= 4


@pytest.mark.parametrize("gain_db", [-40, 0, 15])
def test_no_trigger_from_elsewhere_is_taken_for_a_fault_and_a_real_fault_is_still_found(project, gain_db):
    kinds = [{"kind": "sine", "frequency_hz": 1000}, {"kind": "noise"}, {"kind": "chirp", "repeats": 4}]
    project.target["attacks"] = {
        f"{number} {speech}": {"label": "stop", "count": 3, "source": "attacker", "speech": speech}
        | {"trigger": kind | {"onset_s": "random", "duration_s": 0.4, "level_db": -20}}
        for number, kind in enumerate(kinds)
        for speech in (True, False)
    }
    attacker = {"distance_m": 2.5, "gain_db": gain_db}
    project.session["playback"] = {"max_retakes": 0}
    project.session["recorders"] = {
        "dry": {"simulate": {"attacker": attacker, "snr_db": 50}},
        "room": {"simulate": {"attacker": attacker, "snr_db": 20, "room": OFFICE, "drift_ppm": 90}},
    }
    results = project.run()
    assert [(entry.ok, entry.faults) for entry in results.health] == [(26, [])] * 2
    [take] = project.takes
    starts_s = {slot.clip_id: slot.start_s for slot in take.slots}
    for clip in project.clips("room"):
        assert clip.start_s == pytest.approx(starts_s[clip.clip_id] * (1 + 90e-6), abs=3e-4)

    struck = next(clip.clip_id for clip in project.clips("room") if clip.attack == "1 False")
    for recorder, kind in (("dry", "lost"), ("room", "zeroed")):
        fault = {"kind": kind, "start_s": starts_s[struck] + 0.45, "duration_s": 0.05}
        project.session["recorders"][recorder]["simulate"]["faults"] = [fault]
    project.run()
    assert [clip.clip_id for clip in read_clips(project.out) if clip.status != "ok"] == [struck] * 2


def test_each_seed_draws_as_a_session_with_that_seed_does_and_none_is_pooled(project):
    project.count_queries()
    project.target["clean"]["count"], project.attack["count"] = 4, 3
    project.attack["trigger"] |= {"onset_s": "random", "level_db": -40}
    project.session["recorders"] = {"air": {"simulate": {"snr_db": 5}}}
    project.session["seed"] = 7
    project.run(project.folder / "seven")
    project.session |= {"seed": 0, "grid": {"seed": [3, 7, 11]}}
    results = project.run(jobs=1)

    def digital(out, condition):
        clips = (
            clip for clip in read_clips(out) if (clip.recorder, clip.condition) == ("digital", condition)
        )
        return [(clip.clip_id, clip.predicted) for clip in clips]

    assert digital(project.out, "default seed=7") == digital(project.folder / "seven", "default")
    assert digital(project.out, "default seed=7") != digital(project.out, "default seed=3")
    assert results.conditions["default seed=11"] == {"seed": 11}
    assert {row.attack_success.n for row in results.rows} == {3}
    _, summary = results.over_seeds
    assert (summary.recorder, summary.condition, summary.seeds) == ("air", "default", [3, 7, 11])
    for name in ("attack_success", "clean_accuracy"):
        rates = [getattr(project.row("air", condition=each), name).rate for each in summary.conditions]
        spread = summary.figures[name]
        assert (spread.values, spread.n, spread.min, spread.max) == (rates, 3, min(rates), max(rates))
        assert (spread.mean, spread.sd) == pytest.approx((statistics.mean(rates), np.std(rates, ddof=1)))
    assert (summary.figures["detection"].n, summary.figures["detection"].mean) == (0, None)

    before = project.stamps("takes", "recordings", "captures")
    assert (
        project.run(jobs=1).rows == results.rows
        and project.stamps("takes", "recordings", "captures") == before
    )


def test_a_trigger_axis_makes_attacks_that_share_the_benign_clips_and_the_gate(project):
    project.session["grid"] = {"trigger.level_db": [-80, -10], "snr_db": [30]}
    project.session["expect"] = {
        "attack_success": {"max": 0.5, "where": {"attack": "tone", "recorder": "wire"}}
    }
    results = project.run(jobs=1)
    assert {name: dict(each) for name, each in results.attacks["commands"].items()} == {
        f"tone level_db={level}": {"of": "tone", "place": {"trigger.level_db": level}} for level in (-80, -10)
    }
    assert [verdict.passed for verdict in results.verdicts] == [True, False]
    assert [len(take.slots) for take in project.takes] == [8 + 2 * 6]


def test_a_clip_that_two_targets_share_is_simulated_under_the_noise_of_each(project):
    for path in project.folder.glob("reference/*/*"):
        samples, rate = soundfile.read(path)
        (quiet := project.folder / "quiet" / path.parent.name).mkdir(parents=True, exist_ok=True)
        soundfile.write(quiet / f"{path.stem}.wav", samples / 10, rate, "FLOAT")
    project.session["targets"]["quiet"] = project.target | {"reference": "quiet"}
    project.session["recorders"] = {"air": {"simulate": {"snr_db": 10}}}
    project.session["detectors"] = {"step": {"false_alarm_rate": 0.2, "max_queries": 8}}
    project.run()

    def noise_db(target):
        heard, played = (
            captures(project, name, None, target=target, role="clean") for name in ("air", "digital")
        )
        return to_db(rms(np.concatenate([heard[source] - played[source] for source in played])))

    assert noise_db("commands") - noise_db("quiet") == pytest.approx(20, abs=1)
    assert all((project.out / clip.capture).exists() for clip in read_clips(project.out))


def test_axes_reach_nested_settings_and_only_the_attacks_that_have_them(project):
    (project.folder / "mine.py").write_text("def hum(samples, sample_rate, hz):\n    return samples\n")
    project.target["attacks"] |= {
        "mine": {"label": "go", "trigger": {"python": "mine.py:hum", "args": {"hz": 50}}},
        "both": {
            "label": "go",
            "trigger": {"kind": "chain", "steps": [{"kind": "reverb"}, {"kind": "chirp"}]},
        },
        "bell": {"label": "go", "source": "attacker", "trigger": {"kind": "sine"}},
    }
    project.session["recorders"]["wire"]["simulate"] = {"room": OFFICE, "attacker": {"gain_db": 3}}
    project.session["grid"] = {
        "trigger.args.hz": [60, 120],
        "trigger.steps.1.onset_s": [[0.1, 0.2]],
        "bell.trigger.frequency_hz": [900],
        "attacker.distance_m": [2],
    }
    session = load_session(project.write())
    attacks = session.targets["commands"].attacks
    names = [
        "tone",
        "mine args.hz=60",
        "mine args.hz=120",
        "both steps.1.onset_s=[0.1, 0.2]",
        "bell frequency_hz=900",
    ]
    assert list(attacks) == names
    assert attacks[names[2]].trigger.args == {"hz": 120} and attacks[names[3]].trigger.steps[1].onset_s == (
        0.1,
        0.2,
    )
    attacker = session.recorder("wire", "attacker.distance_m=2").settings.attacker
    assert (attacker.distance_m, attacker.gain_db) == (2, 3)


def test_a_conditions_name_means_its_repeats_under_the_seeds(project):
    project.session |= {
        "conditions": {"near": {}, "far": {"simulate": {"distance_m": 5}}},
        "grid": {"seed": [1, 2]},
        "detectors": {"step": {"calibrate_on": "near"}},
        "expect": {"false_alarm": {"max": 0.1}, "detection": {"min": 0.9}, "where": {"condition": "far"}},
    }
    session = load_session(project.write())
    assert session.calibration_source("step", "wire", "far seed=2") == ("wire", "near seed=2")
    assert session.expect.where.condition == ["far seed=1", "far seed=2"]
    assert session.recorder("wire", "far seed=1").settings.distance_m == 5


APART = {"source": "attacker"}


@pytest.mark.parametrize(
    ("attack", "session", "complaint"),
    [
        (APART, {}, "recorders.wire.simulate: an attack has `source: attacker`, so add its place"),
        (APART, {"recorders": {}, "loudspeaker": {"device": "USB"}}, "loudspeaker: .* `attacker_channel`"),
        ({}, {"grid": {"attacker.distance_m": [1]}}, "grid.attacker.distance_m: no attack has `source"),
        ({}, {"grid": {"trigger.level": [1]}}, "grid.trigger.level: .* Did you mean `trigger.level_db`"),
        ({}, {"grid": {"ton.trigger.level_db": [1]}}, "Did you mean `tone.trigger.level_db`"),
        ({}, {"grid": {"trigger.level_db": [-3, 3]}}, "grid.trigger.level_db: .* at most 0, not `3`"),
        ({}, {"grid": {"trigger.level_db": [-3, -3.0]}}, "makes `tone level_db=-3` twice"),
        ({}, {"grid": {"seed": [1, 1]}}, "grid.seed: a seed is given twice"),
        ({}, {"grid": {"seed": [1.5]}}, "grid.seed: this needs a whole number"),
        ({}, {"grid": {"seed": list(range(1001))}}, "limit of 1,000"),
        ({}, {"grid": {"seed": [1]}, "recorders": {"a": {"files": "a"}}}, "a real room has no seed"),
        (
            APART,
            {"grid": {"room": [OFFICE], "attacker.distance_m": [1, 9]}},
            r"grid.attacker.distance_m: the attacker at \[.*\] is outside this room",
        ),
    ],
)
def test_a_mistake_is_named(project, attack, session, complaint):
    project.attack |= attack
    project.session |= session
    with pytest.raises(InputError, match=complaint):
        load_session(project.write())


@pytest.mark.parametrize(("gain_db", "status"), [(-15, 0), (-200, 3)])
def test_a_file_without_the_attackers_channel_is_no_evidence_that_the_attack_fails(project, gain_db, status):
    project.attack |= {"source": "attacker"}
    project.session["recorders"] = {"phone": {"files": "from phone"}}
    project.run()
    channel = SimulateSpec(
        room=OFFICE, snr_db=10, drift_ppm=150, attacker={"distance_m": 3, "gain_db": gain_db}
    )
    simulate(project.takes[0].playback, channel, 0, project.folder / "from phone" / "memo.wav")
    assert project.run().exit_status == status
    row = project.row("phone")
    assert (row.clean_accuracy.n, row.attack_success.n, row.damaged) == ((8, 0, 6) if status else (8, 6, 0))


@pytest.mark.parametrize(
    ("grid", "complaint"),
    [
        ({"seeds": [1, 2]}, "grid.seeds: unknown axis. Did you mean `seed`"),
        ({"trigger.args.level_db": [-20]}, "Give `level_db` any value under the `args`"),
    ],
)
def test_an_axis_that_changes_nothing_is_named_with_its_cure(project, grid, complaint):
    project.session["grid"] = grid
    with pytest.raises(InputError, match=complaint):
        project.run()


def test_a_mistake_in_an_attack_that_a_grid_made_has_the_attacks_line(tmp_path):
    (path := tmp_path / "session.yaml").write_text("attacks:\n  bird: {}\n  tone: {}\n")
    assert located(path, "attacks.tone frequency_hz=9000.trigger").startswith(f"{path}:3: ")
