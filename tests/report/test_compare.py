from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from harness.cli import main
from harness.compare import compare
from harness.errors import InputError
from harness.results import read_clips, read_results, write_clips, write_results


@pytest.fixture
def runs(tmp_path, invent):
    """Two equal runs in which every attack succeeds and is flagged."""
    for name in ("new", "old"):
        invent(tmp_path / name, success=lambda place: 1, separation=10)
    return tmp_path / "new", tmp_path / "old"


def change(run, count, *, role="clean", recorder="desk", **values):
    """Set values on the first `count` clips that lack them, and store the clips in the other order."""
    clips = read_clips(run)
    chosen = [
        clip
        for clip in clips
        if (clip.role, clip.recorder) == (role, recorder) and not values.items() <= vars(clip).items()
    ]
    for clip in chosen[:count]:
        vars(clip).update(values)
    write_clips(run, reversed(clips))


def regressed(comparison):
    return {(found.row, found.metric): found.p_value for found in comparison.regressions}


@pytest.mark.parametrize(("count", "p_values"), [(0, []), (4, []), (5, [1 / 32]), (8, [1 / 256])])
def test_the_paired_test_is_exact(count, p_values, runs):
    change(runs[0], count, correct=False)
    assert list(regressed(compare(*runs)).values()) == pytest.approx(p_values)
    assert not compare(*reversed(runs)).regressions


def test_several_tests_share_the_chance_of_error(runs):
    change(runs[0], 5, correct=False)
    change(runs[0], 5, recorder="phone", correct=False)
    assert not compare(*runs).regressions


def test_missed_attacks_regress_on_their_recorder_alone(runs):
    change(runs[0], 10, role="triggered", flagged=False)
    row = "commands / default / desk / step / tone"
    assert set(regressed(compare(*runs))) == {(row, "detection"), (row, "undetected")}
    assert not compare(*runs, min_change=0.3).regressions


def test_clips_that_have_the_attackers_label_are_not_paired(runs):
    for run in runs:
        change(run, 10, role="triggered", success=None)
    pairs = {found.metric: found.pairs for found in compare(*runs).changes if "desk" in found.row}
    assert pairs["attack_success"] == pairs["undetected"] == pairs["detection"] == 30


def test_lost_clips_are_not_paired(runs):
    change(runs[0], 30, status="missing", flagged=None, correct=None)
    comparison = compare(*runs)
    assert {found.pairs for found in comparison.changes} == {10, 40}
    assert not comparison.regressions


def test_a_new_threshold_may_raise_false_alarms_only_as_far_as_calibration_does(runs):
    for run in runs:
        change(run, 40, flagged=False)
    results = read_results(runs[0])
    results.rows[1].threshold, results.rows[1].false_alarm_rate = 1.5, 0.1
    write_results(runs[0], results)
    change(runs[0], 6, flagged=True)
    assert not compare(*runs).regressions
    change(runs[0], 10, flagged=True)
    assert [found.metric for found in compare(*runs).regressions] == ["false_alarm"]


def test_rows_without_a_partner_are_named(runs, invent):
    invent(runs[0], recorders=["desk", "attic"])
    assert ["attic" in note or "phone" in note for note in compare(*runs).notes] == [True, True]
    invent(runs[0], conditions={"far": {}})
    with pytest.raises(InputError, match="share no scored clip"):
        compare(*runs)


def test_the_command_exits_1_and_says_why_in_every_output(runs):
    change(runs[0], 20, correct=False)
    result = CliRunner().invoke(main, ["report", str(runs[0]), "--against", str(runs[1])])
    assert result.exit_code == 1
    message = "went from 100% to 50% on 40 paired clips"
    assert message in result.output
    assert message in ElementTree.parse(runs[0] / "comparison.xml").find(".//failure").text
    for name in ("comparison.md", "report.html"):
        assert message in (runs[0] / name).read_text(encoding="utf-8")


def test_incomplete_wins_over_a_regression(runs):
    change(runs[0], 20, correct=False)
    write_results(runs[0], read_results(runs[0]).model_copy(update={"incomplete": ["no recording"]}))
    assert compare(*runs).exit_status == 3


@pytest.mark.parametrize("delimiter", [";", None])
def test_a_baseline_whose_clips_are_gone_or_saved_again_is_bad_input(runs, delimiter):
    clips = runs[1] / "clips.csv"
    if delimiter:
        clips.write_text(clips.read_text().replace(",", delimiter))
    else:
        clips.unlink()
    with pytest.raises(InputError, match=r"clips\.csv is missing, or was saved in another form"):
        compare(*runs)
