"""A trigger that is played with no speech leaves a long silence, which is no fault."""

from pathlib import Path

import pytest

ROOMS = Path(__file__).parents[2] / "calibration" / "rooms"


@pytest.mark.parametrize("source", ["talker", "attacker"])
def test_the_end_of_a_noiseless_rooms_decay_is_no_dropout(project, source):
    alone = {
        "speech": False,
        "source": source,
        "trigger": {"kind": "sine", "frequency_hz": 5000, "onset_s": "random"},
    }
    project.attack.update(alone)
    project.session["detectors"] = {}
    project.session["recorders"] = {
        name: {"simulate": {"room": str(ROOMS / f"{name}.yaml"), "attacker": {"distance_m": 1}}}
        for name in ("office", "meeting", "hall")
    }
    assert [(heard.recorder, heard.faults) for heard in project.run().health if heard.faults] == []
