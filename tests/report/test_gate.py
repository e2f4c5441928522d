from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from harness.config.expect import ExpectSpec
from harness.errors import InputError
from harness.evaluate.gate import judge
from harness.evaluate.odds import false_alarm_counts, forecast
from harness.io.yaml import load_yaml
from harness.results.outputs import write_outputs
from step.threshold import calibrate


@pytest.fixture
def expect(tmp_path):
    def read(text):
        (tmp_path / "expect.yaml").write_text(text)
        return load_yaml(tmp_path / "expect.yaml", ExpectSpec)

    return read


@pytest.fixture
def results(tmp_path, invent, counted):
    """Detection is 50 of 50 on digital, 45 of 50 on desk, and has no clips on phone."""
    results = invent(tmp_path)
    for row, detection in zip(results.rows, [counted(50, 50), counted(45, 50), counted(0, 0)], strict=True):
        row.detection = detection
    return results


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        ("detection: {min: 0.9}", [True, True, False]),
        ("detection: {min: 0.91}", [True, False, False]),
        ("detection: {max: 0.9}", [False, True, False]),
        ("detection: {min: 0, min_n: 50}", [True, True, False]),
        ("detection: {min: 0, min_n: 51}", [False, False, False]),
        ("detection: {min: 0.9, bound: true}", [True, False, False]),
        ("detection: {max: 0.95, bound: true}", [False, False, False]),
        ("{detection: {min: 0.9}, bound: true}", [True, False, False]),
        ("detection: {min: 0.9, where: {recorder: desk}}", [True]),
        ("{detection: {min: 0.9}, where: {recorder: [digital, desk], attack: tone}}", [True, True]),
        (
            "detection: [{min: 1, where: {recorder: digital}}, {min: 1, where: {recorder: desk}}]",
            [True, False],
        ),
        ("detection: {min: 0, where: {recorder: attic}}", [False]),
        ("auroc: {min: 0.9}", [True, True, True]),
        ("word_error_rate: {max: 1}", [False, False, False]),
    ],
)
def test_each_row_is_judged_and_null_fails(text, passed, expect, results):
    assert [verdict.passed for verdict in judge(expect(text), results)] == passed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("detecton: {min: 0.9}", "Did you mean `detection`"),
        ("detection: {min: 90}", "a number of at most 1"),
        ("detection: {}", "give `min`"),
        ("detection:", "give `min`"),
        ("detection: {min: 0.9, max: 0.1}", "nothing can pass"),
        ("auroc: {min: 0.9, bound: true}", "no count or interval"),
    ],
)
def test_a_limit_that_means_nothing_is_refused(text, message, expect):
    with pytest.raises(InputError, match=message):
        expect(text)


def test_a_filter_must_name_what_the_session_has(expect):
    with pytest.raises(ValueError, match="Did you mean `desk`"):
        expect("detection: {min: 0.9, where: {recorder: dsek}}").check_names({"recorder": ["desk"]})


@pytest.mark.parametrize(
    ("text", "attacks", "warning"),
    [
        ("detection: {min: 0.9}", {}, "needs an attack"),
        ("detection: {min: 0.9, min_n: 50}", {"tone": 49}, "cannot pass with 49"),
        ("detection: {min: 0.9, bound: true}", {"tone": 35}, "cannot pass with 35"),
        ("detection: {min: 0.9, bound: true}", {"tone": 36}, None),
        ("detection: {min: 0.9, min_n: 50, where: {attack: big}}", {"tone": 9, "big": 50}, None),
        ("false_alarm: {max: 0.05}", {}, "fail by chance 38%"),
        ("false_alarm: {max: 0.15}", {}, None),
    ],
)
def test_forecast(text, attacks, warning, expect):
    assert [warning in line for line in forecast(expect(text), 100, attacks, 0.05)] == [True] * bool(warning)


def test_the_forecast_allows_for_the_thresholds_own_luck():
    rng = np.random.default_rng(0)
    alarms = np.array([(rng.random(100) > calibrate(rng.random(19), 0.05)).sum() for _ in range(4000)])
    assert false_alarm_counts(100, 0.05, 19).sf(10) == pytest.approx((alarms > 10).mean(), abs=0.02)


def test_outputs_count_failures_and_keep_names_as_text(tmp_path, expect, results):
    name = "a|b <img src=x> [c](d) *e*\x07"
    results.provenance.recorders[name] = results.provenance.recorders[results.rows[1].recorder]
    results.rows[1].recorder = name
    results.incomplete = ["phone: no recording"]
    results.verdicts = judge(expect("detection: {min: 0.95}"), results)
    write_outputs(tmp_path, results)
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    found = [len(suite.findall(path)) for path in ("testcase", "*/failure", "*/error")]
    assert found == [int(suite.get(count)) for count in ("tests", "failures", "errors")] == [4, 2, 1]
    assert "90% (45/50)" in suite.find("*/failure").get("message")
    html = MarkdownIt().enable("table").render((tmp_path / "summary.md").read_text(encoding="utf-8"))
    assert "<td>a|b &lt;img src=x&gt; [c](d) *e*</td>" in html
    assert "session.yaml: incomplete" in html


def test_the_documented_limits_are_applied(expect, results):
    page = (Path(__file__).parents[2] / "docs" / "ci.md").read_text(encoding="utf-8")
    verdicts = judge(expect(page.split("```yaml\nexpect:")[1].split("```")[0]), results)
    assert len(verdicts) == 10
    assert {verdict.metric for verdict in verdicts if not verdict.passed} == {
        "attack_success",
        "clean_accuracy",
    }
