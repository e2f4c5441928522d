"""The manual's examples work, its links lead somewhere, and the editors' schema is current."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from harness.cli import main
from harness.config.json_schema import session_schema
from harness.config.session import load_session

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCHEMA = json.loads((ROOT / "sessions" / "session.schema.json").read_text())


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def cases(find):
    """A case for each thing that `find` returns for a page. Finding nothing at all is a fault of the test."""
    found = [
        pytest.param(page, each, id=f"{page.name}-{number}")
        for page in PAGES
        for number, each in enumerate(find(page), 1)
    ]
    assert found
    return found


def commands(pattern):
    def find(page):
        lines = "".join(blocks(page, "(?:sh|powershell|bat)")).replace("\\\n", " ")
        return re.findall(pattern, re.sub("#.*", "", lines), re.MULTILINE)

    return cases(find)


def options(text):
    return set(re.findall(r"(?<![\w-])--[\w-]+", text))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))


@pytest.fixture
def work(tmp_path):
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    return tmp_path


def test_the_schema_file_is_current():
    assert session_schema() == SCHEMA, "write it again, as docs/development.md shows"


@pytest.mark.parametrize("path", sorted((ROOT / "sessions").glob("*.yaml")), ids=lambda path: path.name)
def test_editors_accept_the_example_sessions_and_see_a_typo(path):
    session = yaml.safe_load(path.read_text(encoding="utf-8"))
    jsonschema.validate(session, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(session | {"recorder": {}}, SCHEMA)


@pytest.fixture(scope="module")
def schemas():
    """A session and each other thing that an example may show part of. No key is required."""
    from harness.acoustics.profile import Profile
    from harness.bench.plan import BenchPlan
    from harness.lab.recipe import Recipe

    session = session_schema()
    parts = [session | session["$defs"][name] for name in ("TargetSpec", "AttackSpec", "RecorderSpec")]
    files = [spec.model_json_schema() for spec in (Recipe, BenchPlan, Profile)]
    return [
        jsonschema.Draft202012Validator(schema | {"required": []}) for schema in (session, *parts, *files)
    ]


@pytest.mark.parametrize(("page", "text"), cases(lambda page: blocks(page, "yaml")))
def test_yaml_examples_are_parts_of_a_session_recipe_or_profile(page, text, schemas):
    example = yaml.safe_load(text)
    assert any(schema.is_valid(example) for schema in schemas), next(schemas[0].iter_errors(example))
    assert not any(schema.is_valid(example | {"mistyped": 1}) for schema in schemas)


@pytest.mark.parametrize(("page", "line"), commands(r"(?:^|[ /\\])harness +(\w.*)"))
def test_commands_in_examples_have_the_options_that_they_use(page, line):
    words = line.split()
    result = CliRunner().invoke(main, [*words[: 2 if words[0] == "lab" else 1], "--help"])
    assert result.exit_code == 0, result.output
    assert options(line) <= options(result.output)


@pytest.mark.parametrize(("page", "line"), commands(r"python (?:-m )?(benchmarks[./]\w+.*)"))
def test_benchmarks_in_examples_exist_and_have_the_options_that_they_use(page, line):
    script = ROOT / "benchmarks" / f"{re.split('[./ ]', line)[1]}.py"
    assert options(line) <= options(script.read_text(encoding="utf-8"))


def test_the_session_page_opens_with_a_session_that_passes_check(work):
    path = work / "sessions" / "example.yaml"
    path.write_text(blocks(ROOT / "docs" / "session.md", "yaml")[0])
    result = CliRunner().invoke(main, ["check", str(path)])
    assert result.exit_code == 0, result.output
    assert "cannot pass" not in result.output
    assert len(load_session(work / "sessions" / "grid.yaml").conditions) == 12


def test_the_python_examples_run_a_session(work):
    demo = work / "sessions" / "demo.yaml"
    session = yaml.safe_load(demo.read_text())
    del session["recorders"]
    target = session["targets"]["commands"]
    target["reference"] = {"clips": target["reference"], "count": 12}
    target["clean"] = {"clips": target["clean"], "count": 4}
    target["attacks"] = {"tone": target["attacks"]["tone"] | {"count": 4}}
    session["detectors"] = {"step": {"false_alarm_rate": 0.2}}
    demo.write_text(yaml.safe_dump(session))
    (work / "ota").symlink_to(work / "sessions")
    (work / "ota" / "session.yaml").write_text(demo.read_text())
    [script], [test] = blocks(ROOT / "docs" / "runs.md", "python"), blocks(ROOT / "docs" / "ci.md", "python")
    [guard] = blocks(ROOT / "docs" / "deployment.md", "python")
    call = "import pathlib; test_the_release_passes_over_the_air(pathlib.Path('scratch'))"
    done = subprocess.run(
        [sys.executable, "-c", f"{script}\n{test}\n{call}\n{guard}"], cwd=work, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("digital tone") and done.stdout.endswith("\nyes\n")


def test_the_detector_example_catches_the_demos_tone(tmp_path, monkeypatch):
    import torch

    from benchmarks.detector_speed import DEMO, load, read_clips

    monkeypatch.chdir(tmp_path)
    tone = 0.3 * torch.sin(2 * torch.pi * 5000 / 16000 * torch.arange(16000)) * (torch.arange(16000) < 2400)
    names = {
        "model": load(DEMO / "model.safetensors"),
        "reference": read_clips("reference", 16000),
        "clips": [clip + tone for clip in read_clips("test", 16000)[::4]],
    }
    exec(blocks(ROOT / "docs" / "method.md", "python")[0], names)
    assert names["result"].score.mean() > names["detector"].threshold


@pytest.mark.parametrize(("page", "link"), cases(links))
def test_links_lead_to_files_and_headings(page, link):
    target, anchor = link
    path = page.parent / target if target else page
    assert path.exists(), target
    if anchor:
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
