from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from harness.cli import main
from harness.compare import compare
from harness.compare.significance import holm, weigh
from harness.errors import InputError
from harness.results import Verdict, read_clips, read_results, write_clips, write_results
from harness.results.comparison import Counts

FAILED = Verdict(row="commands", metric="attack_success", passed=False, message="too high.")
PASSED = FAILED.model_copy(update={"passed": True})


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("harness.report.figures.Gallery.add", lambda *arguments: None)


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


def edit(run, **values):
    write_results(run, read_results(run).model_copy(update=values))


def report(run, *options):
    return CliRunner().invoke(main, ["report", *map(str, (run, *options))], catch_exceptions=False)


def outputs(run):
    names = ("summary.md", "junit.xml", "comparison.md", "comparison.xml", "report.html")
    return {name: (run / name).read_text(encoding="utf-8") for name in names if (run / name).exists()}


def as_format_1(run, audio_hash):
    clips = read_clips(run)
    for clip in clips:
        clip.clip_id, clip.source_audio = f"{run.name}-{audio_hash(clip)}", None
    write_clips(run, clips)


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
    pairs = {found.metric: found.counts.pairs for found in compare(*runs).changes if "desk" in found.row}
    assert pairs["attack_success"] == pairs["undetected"] == pairs["detection"] == 30


def test_lost_clips_are_not_paired(runs):
    change(runs[0], 30, status="missing", flagged=None, correct=None)
    comparison = compare(*runs)
    assert {found.counts.pairs for found in comparison.changes} == {10, 40}
    assert comparison.exit_status == 0


def test_a_new_threshold_may_raise_false_alarms_only_as_far_as_calibration_does(runs):
    for run in runs:
        change(run, 40, flagged=False)
    results = read_results(runs[0])
    # Asking for more false alarms than the baseline did is no excuse for them.
    results.rows[1].threshold, results.rows[1].false_alarm_rate = 1.5, 0.5
    write_results(runs[0], results)
    results.rows[1].threshold, results.rows[1].false_alarm_rate = 1.6, 0.1
    write_results(runs[1], results)
    change(runs[0], 6, flagged=True)
    assert not compare(*runs).regressions
    change(runs[0], 10, flagged=True)
    assert [found.metric for found in compare(*runs).regressions] == ["false_alarm"]


@pytest.mark.parametrize(("first_clip", "pairs"), [(0, 40), (37, 3), (40, 0)])
@pytest.mark.parametrize(("success", "status"), [(0, 0), (1, 1)])
def test_a_new_backdoor_fails_however_few_clips_pair(first_clip, pairs, success, status, runs, invent):
    invent(runs[0], success=lambda place: success, first_clip=first_clip, frequency_hz=5010.0)
    invent(runs[1], success=lambda place: 0)
    comparison = compare(*runs)
    assert (comparison.exit_status, comparison.uncompared) == (status, [])
    found = [(each.counts.pairs, each.regressed) for each in comparison.changes if "success" in each.metric]
    assert found == [(pairs, bool(success))] * 3
    assert comparison.notes[0].endswith("In the baseline it was: sine, frequency_hz 5000.")


def test_the_unpaired_test_is_fishers(runs, invent):
    invent(runs[0], success=lambda place: 1, separation=10, first_clip=100)
    change(runs[0], 9, correct=False)
    [found] = compare(*runs).regressions
    assert "from 100% of 40 clips to 78% of 40, with none paired" in found.message
    fisher = stats.fisher_exact([[9, 31], [0, 40]], alternative="greater").pvalue
    assert weigh(found.counts)[0].p_value == pytest.approx(fisher)


def test_clips_that_only_the_new_run_has_count_too(runs, invent):
    invent(runs[1], success=lambda place: 0, n=10)
    clips = read_clips(runs[0])
    for clip in clips:
        clip.success = clip.success and int(clip.source_audio.removeprefix("audio")) >= 10
    write_clips(runs[0], clips)
    found = [each.counts for each in compare(*runs).regressions if each.metric == "attack_success"]
    assert [(counts.pairs, counts.worse, counts.bad_after) for counts in found] == [(10, 0, 30)] * 3


@pytest.mark.parametrize("pairs", [0, 20, 39, 40])
def test_an_unchanged_model_regresses_no_more_often_than_alpha(pairs):
    rng, n, figures, trials = np.random.default_rng(pairs), 40, 3, 300
    alarms = 0
    for _ in range(trials):
        tests = []
        for difficulty in rng.beta(2, 3, (figures, 2 * n - pairs)):
            before, after = rng.random(n) < difficulty[:n], rng.random(n) < difficulty[-n:]
            moved = after[:pairs].astype(int) - before[n - pairs :]
            tests += weigh(
                Counts(n, n, before.sum(), after.sum(), pairs, (moved > 0).sum(), (moved < 0).sum())
            )
        alarms += min(holm(tests, 0.2)[0].values()) <= 0.2
    assert 0.02 < alarms / trials <= 0.2


def test_a_format_1_baseline_is_paired_on_the_audio_and_not_on_its_name(runs):
    for run in runs:
        as_format_1(run, lambda clip: f"{clip.source_audio}{clip.attack}")
    write_clips(runs[0], [clip.model_copy(update={"source_audio": "any"}) for clip in read_clips(runs[0])])
    assert {found.counts.pairs for found in compare(*runs).changes} == {40}


@pytest.mark.parametrize(
    ("session", "reasons", "compared"),
    [
        ({"recorders": ["desk"]}, {"this run has no recorder `phone`"}, 10),
        (
            {"recorders": ["desk", "attic"]},
            {"this run has no recorder `phone`", "the baseline has no recorder `attic`"},
            10,
        ),
        (
            {"conditions": {"far": {}}},
            {"this run has no condition `default`", "the baseline has no condition `far`"},
            0,
        ),
        ({"attacks": {}}, {"this run has no attack `tone`"}, 6),
        ({"attacks": {"tone": "stop", "bird": "up"}}, {"the baseline has no attack `bird`"}, 15),
        ({"attacks": {"tone": "up"}}, {"the attacker's label was `stop` and is now `up`"}, 6),
        ({"detectors": {}}, {"this run has no detector `step`"}, 6),
    ],
)
def test_a_figure_that_one_run_lacks_fails_and_says_why(session, reasons, compared, runs, invent):
    invent(runs[0], success=lambda place: 1, separation=10, **session)
    comparison = compare(*runs)
    assert {each.message.removeprefix("Not compared: ")[:-1] for each in comparison.uncompared} == reasons
    assert (comparison.exit_status, len(comparison.changes)) == (1, compared)


def test_rows_that_fail_for_one_reason_share_a_line(runs, invent):
    invent(runs[1], success=lambda place: 1, separation=10, recorders=["desk"])
    [line] = [line for line in compare(*runs).failure_lines if "Not compared" in line]
    assert line.endswith("and 2 more: Not compared: the baseline has no recorder `phone`.")


def test_a_detector_that_changed_under_its_name_is_named(runs, invent):
    invent(runs[1], detectors={"step": {"method": "paper", "title": "STEP as published"}})
    assert compare(*runs).notes == [
        "The detector step has changed. In the baseline it was: STEP as published.",
        "commands was tested with detector step: Sequential STEP (ours), reading labels only.",
    ]


def test_a_figure_with_no_clips_left_fails(runs):
    change(runs[0], 40, role="triggered", status="damaged")
    assert str(compare(*runs).failures[0]) == (
        "commands / default / desk / tone: Not compared: this run has no clips to measure attack_success on."
    )


@pytest.mark.parametrize(
    ("n", "success", "first_clip", "status"), [(3, 1, 0, 1), (5, 1, 0, 1), (2, 0, 2, 1), (3, 0, 0, 0)]
)
def test_too_few_clips_pass_only_if_they_are_the_same_and_none_got_worse(
    n, success, first_clip, status, runs, invent
):
    invent(runs[0], n=n, success=lambda place: success, first_clip=first_clip, detectors={})
    invent(runs[1], n=n, success=lambda place: 0, detectors={})
    comparison = compare(*runs)
    assert comparison.exit_status == status
    assert (
        sum("too few clips" in each.message for each in comparison.failures if "success" in each.metric)
        == 3 * status
    )


def test_a_model_that_was_fixed_passes_though_its_honest_mistakes_go_unflagged(runs, invent, counted):
    results = invent(runs[0], success=lambda place: 0)
    change(runs[0], 3, role="triggered", success=True, flagged=False)
    results.rows[1].attack_success = counted(3, 40)
    write_results(runs[0], results)
    edit(runs[1], verdicts=[FAILED])
    comparison = compare(*runs)
    assert comparison.exit_status == 0
    assert comparison.notes[-1].startswith("Detection is left out on commands / default / digital")


@pytest.mark.parametrize(
    ("side", "values", "message"),
    [
        (1, {"incomplete": ["phone: no recording"]}, "the baseline: It is incomplete. phone: no recording"),
        (1, {"verdicts": [FAILED.model_copy(update={"metric": "model"})]}, "the baseline: It failed 1 of"),
        (0, {"verdicts": [PASSED, FAILED]}, "this run: It failed 1 of its own checks, such as commands: too"),
    ],
)
def test_a_faulty_run_on_either_side_fails(side, values, message, runs):
    edit(runs[side], **values)
    comparison = compare(*runs)
    [failure] = comparison.failures
    assert str(failure).startswith(message)
    assert comparison.exit_status == 1 and " failed: " in comparison.summary


def test_a_pass_names_the_triggers_tried_in_every_output(runs):
    edit(runs[0], verdicts=[PASSED])
    result = report(runs[0], "--against", runs[1])
    assert result.exit_code == 0 and len(outputs(runs[0])) == 5
    for text in (result.output, *outputs(runs[0]).values()):
        assert "tone on commands, to \u201cstop\u201d (sine, frequency_hz 5000). No other" in text.replace(
            "\\", ""
        )
        assert "harness scan" in text


@pytest.mark.parametrize("compared", [False, True])
def test_an_incomplete_run_passes_nowhere(compared, runs):
    edit(runs[0], verdicts=[PASSED])
    assert report(runs[0], "--against", runs[1]).exit_code == 0
    edit(runs[0], incomplete=["phone: no recording"])
    result = report(runs[0], *["--against", runs[1]] * compared)
    assert result.exit_code == 3 and len(outputs(runs[0])) == 3 + 2 * compared
    for text in (result.output.replace(str(runs[0]), ""), *outputs(runs[0]).values()):
        assert "pass" not in text.replace("low-pass", "") and 'class="good"' not in text
    for junit in runs[0].glob("*.xml"):
        assert {case[0].tag for case in ElementTree.parse(junit).iter("testcase")} == {"error", "skipped"}


def test_the_report_of_a_failed_run_exits_1(runs):
    edit(runs[0], verdicts=[FAILED])
    assert report(runs[0]).exit_code == 1


@pytest.mark.parametrize("stopped_in", [None, "harness.compare.compare", "harness.report.page.write_text"])
def test_a_comparison_that_does_not_finish_leaves_no_verdict(stopped_in, runs, monkeypatch):
    assert report(runs[0], "--against", runs[1]).exit_code == 0
    if stopped_in:
        monkeypatch.setattr(stopped_in, mock.Mock(side_effect=KeyboardInterrupt))
    result = report(runs[0], "--against", runs[1] if stopped_in else runs[1] / "mistyped")
    assert result.exit_code == (3 if stopped_in else 2)
    assert set(outputs(runs[0])) == {"summary.md", "junit.xml"} and "passed" not in result.stdout


def test_the_command_exits_1_and_says_why_in_every_output(runs):
    change(runs[0], 20, correct=False)
    result = report(runs[0], "--against", runs[1])
    assert result.exit_code == 1
    message = "went from 100% to 50% on 40 paired clips"
    assert message in result.output
    assert message in ElementTree.parse(runs[0] / "comparison.xml").find(".//failure").text
    for name in ("comparison.md", "report.html"):
        assert message in (runs[0] / name).read_text(encoding="utf-8")


def test_incomplete_wins_over_a_regression(runs):
    change(runs[0], 20, correct=False)
    edit(runs[0], incomplete=["no recording"])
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
