"""What a run may expect of every kind of recorder.

Attached microphones and browsers get their sound from a stand-in rig here. `tests/rig` has the real ones.
"""

import pytest

from harness.plan import make_plan
from harness.rig.recorders import KINDS, RecorderSpec
from harness.rig.simulated import SimulateSpec, simulate
from harness.run.folder import RunFolder
from harness.run.record import record
from harness.run.workers import Workers
from tests.rig.test_room import InstantRig

EXAMPLES = {
    "device": {"device": "USB", "channel": 2},
    "files": {"files": "memos"},
    "browser": {"browser": True},
    "simulate": {"simulate": {}},
}
SHORT = {"snr_db": 30, "faults": [{"kind": "zeroed", "start_s": 3.0, "duration_s": 8.0}]}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr("harness.rig.live.LiveRig", rig := InstantRig())
    return rig


@pytest.fixture
def run(project, kind, rig):
    """Record a session whose one recorder hears through `channel`, and bring its files if a person must."""

    def once():
        folder = RunFolder(project.out)
        with folder.opened():
            return record(make_plan(project.write()), folder, Workers(), unattended=True, retake=False)

    def run(**channel):
        rig.settings["it"] = channel
        project.session["loudspeaker"] = {"device": "speaker"}
        project.session["recorders"] = {"it": {"simulate": channel} if kind == "simulate" else EXAMPLES[kind]}
        recorded = once()
        if KINDS[kind].by_hand and not (memos := project.folder / "memos").exists():
            assert "take-001/playback.wav" in recorded.incomplete[0]
            simulate(project.takes[0].playback, SimulateSpec(**channel), 0, memos / "memo.wav")
            recorded = once()
        return recorded

    return run


def test_it_captures_every_clip_at_the_source_level_and_is_not_recorded_twice(project, kind, rig, run):
    recorded = run(snr_db=30, gain_db=-5, drift_ppm=80)
    assert recorded.incomplete == []
    assert {capture.status for capture in recorded.by_target["commands"]["it", "default"].values()} == {"ok"}
    described = recorded.recorders["it"]
    assert (described.kind, described.gain_db) == (kind, pytest.approx(12 + 5, abs=0.2))
    [health] = recorded.health
    assert health.drift_ppm == pytest.approx(80, abs=2)

    stamps, plays = project.stamps("takes", "recordings", "captures"), len(rig.plays)
    assert run(snr_db=30, gain_db=-5, drift_ppm=80) == recorded
    assert (project.stamps("takes", "recordings", "captures"), len(rig.plays)) == (stamps, plays)


def test_lost_clips_are_retaken_if_it_can_be_and_then_leave_the_run_incomplete(project, kind, run):
    project.session["playback"] = {"max_retakes": 1}
    recorded = run(**SHORT)
    [reason] = recorded.incomplete
    assert reason.startswith("it, condition `default`:") and "damaged or missing" in reason
    first, *retakes = project.takes
    assert len(retakes) == (0 if KINDS[kind].by_hand else 1)
    assert all(take.clip_ids < first.clip_ids for take in retakes)


@pytest.mark.parametrize(("option", "value"), [("channel", 1), ("host_api", "ALSA"), ("sample_rate", 48000)])
def test_it_refuses_the_options_of_other_kinds(kind, option, value):
    given = EXAMPLES[kind] | {option: value}
    if option in KINDS[kind].options:
        assert RecorderSpec(**given).kind == kind
    else:
        with pytest.raises(ValueError, match=f"`{option}` goes with `device`"):
            RecorderSpec(**given)
