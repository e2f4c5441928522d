import pytest


def test_rt60_of_a_real_room_agrees_with_pyrato(data):
    from benchmarks.calibration_rt60 import real_sweep

    ours, theirs = real_sweep(data)
    assert ours == pytest.approx(theirs, rel=0.1)
