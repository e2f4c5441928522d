"""Every key of a session is given every wrong kind of value. The error names its line, in our words."""

import re

import pytest
import yaml

from harness.config.session import Session, load_session
from harness.errors import InputError
from harness.io.yaml import load_yaml, located
from harness.triggers.kinds import KINDS

PYDANTIC = re.compile(
    r"Input should|should (have|be|match)|Field required|Value error|discriminator|validation|Extra inputs"
    r"|constrained-|literal\[|function-|\[key\]|another kind of value|pydantic"
)
WRONG = ["many", "-70000", "1.5", "9e99", "nan", "", None, [], ["x"], [{"a": "b"}], {}, {"zzz": "x"}]
SCHEMA = Session.model_json_schema()


def forms(schema):
    """The forms that a value may take, with references and unions resolved."""
    if "$ref" in schema:
        return forms(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
    options = schema.get("anyOf") or schema.get("oneOf")
    return [form for option in options for form in forms(option)] if options else [schema]


def places(schema, keys=(), wrap=lambda value: value, seen=None):
    """The keys of each value in the schema, with a function that puts a value there in a document."""
    seen = set() if seen is None else seen
    yield keys, wrap
    for form in forms(schema):
        if "properties" in form and form["title"] in seen:
            continue
        seen.add(form.get("title") if "properties" in form else None)
        children = dict(form.get("properties", {}))
        kind = children.get("kind", {}).get("const")
        beside = {"python": "json:loads"} if kind == "python" else {"kind": kind} if kind else {}
        if isinstance(form.get("additionalProperties"), dict):
            children["1000"] = form["additionalProperties"]
        for key, child in children.items():
            put = lambda value, key=key, beside=beside: wrap(beside | {key: value})  # noqa: E731
            yield from places(child, (*keys, key), put, seen)
        if item := form.get("items"):
            yield from places(item, (*keys, "0"), lambda value: wrap([value]), seen)


def error_of(path, text):
    path.write_text(text, encoding="utf-8")
    try:
        load_yaml(path, Session)
    except InputError as error:
        return str(error)
    return ""


def test_every_key_with_every_kind_of_value(tmp_path):
    path, tried, named = tmp_path / "s.yaml", list(places(SCHEMA))[1:], set()
    assert len(tried) > 200 + len(KINDS)
    for _, wrap in tried:
        for value in WRONG:
            text = yaml.dump(wrap(value), Dumper=yaml.CSafeDumper, sort_keys=False).replace(" null", "")
            for complaint in error_of(path, text).splitlines():
                assert not PYDANTIC.search(complaint), (text, complaint)
                if found := re.match(rf"{re.escape(str(path))}:(\d+): (\S+): ", complaint):
                    line, key = text.splitlines()[int(found[1]) - 1], found[2].rpartition(".")[2]
                    assert re.match(" *-" if key == "0" else rf"[ -]*'?{key}'?:", line), (text, complaint)
                    named.add(found[2])
    free = ("args", "simulate", "grid")
    assert [keys for keys, _ in tried if ".".join(keys) not in named and not set(keys[-3:]) & set(free)] == []


START = "targets:\n  v1.2:\n    model: {python: 'json:loads'}\n    clean: .\n"
ATTACK = START + "    attacks:\n      a:\n        label: go\n        trigger:\n"
CASES = [
    (ATTACK + "          - sine", 8, "trigger: this needs keys and values"),
    (ATTACK + "          level_db: 3\n          kind: sin", 10, "kind: there is no trigger of kind `sin`"),
    (ATTACK + "          python: 'json:loads'\n          arg: 1", 10, "trigger.arg: unknown key"),
    (ATTACK + "          python: 'json:loads'\n          args: 1", 10, "trigger.args: this needs keys"),
    (
        ATTACK + "          kind: chirp\n          position: late",
        10,
        "position: this needs `start`, `middle` or `end`, or a plain number, not `late`.",
    ),
    (START + 'recorders:\n  a:\n    files: "memos\\today"', 7, "Put the path in single quotes"),
    (START + "seed: -1", 5, "seed: this needs a number of at least 0, not `-1`."),
    (START + "detectors:\n  step:\n    false_alarm_rate: 5%", 7, "needs a plain number, not `5%`."),
    (START + "detectors:\n  step:\n    labels_only: true\n    args: {a: 1}", 8, "`args` goes with `python`"),
    (START + "recorders:\n  a:\n    simulate:\n      band_hz: [300]", 8, "needs a list of 2 entries."),
    (
        START + "recorders:\n  a: &a\n    gain: loud\n  b:\n    <<: *a",
        7,
        "recorders.b.gain: this needs `auto`",
    ),
    (
        START + "recorders:\n  a: {simulate: {}\n  b: {simulate: {}}\n",
        6,
        "the `{` on this line is still open",
    ),
    (START + "seed: '1\nmax_lost: 0\n", 5, "the quote on this line is still open"),
    (START + "seed 1\nmax_lost: 0\n", 5, "needs a colon"),
]


@pytest.mark.parametrize(("text", "line", "message"), CASES, ids=[case[2] for case in CASES])
def test_the_line_and_the_words(tmp_path, text, line, message):
    complaints = error_of(tmp_path / "s.yaml", text).splitlines()
    [complaint] = [complaint for complaint in complaints if message in complaint]
    assert complaint.startswith(f"{tmp_path / 's.yaml'}:{line}: ")


def test_a_later_complaint_finds_its_line_under_a_name_with_a_dot(tmp_path):
    (path := tmp_path / "s.yaml").write_text(START)
    assert located(path, "targets.v1.2.clean: go/1.wav") == f"{path}:4: targets.v1.2.clean: go/1.wav"
    assert located(path, "playback.gain_db") == f"{path}: playback.gain_db"


def test_an_argument_that_only_looks_like_a_date_stays_text(tmp_path):
    trigger = "          python: 'json:loads'\n          args: {day: 2024-13-01, sign: =, times: 2}"
    (path := tmp_path / "s.yaml").write_text(ATTACK + trigger)
    arguments = load_session(path).targets["v1.2"].attacks["a"].trigger.args
    assert arguments == {"day": "2024-13-01", "sign": "=", "times": 2}
