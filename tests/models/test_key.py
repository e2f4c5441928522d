"""A model's key changes with everything that it loads, and with nothing else."""

import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file

from harness.io.yaml import load_yaml
from harness.models import ModelSpec, open_model

MODEL = """
from pathlib import Path
import numpy, safetensors, safetensors.torch, torch
import helper

HERE = Path(__file__).parent

def load(table):
    with safetensors.safe_open(HERE.parent / "far" / f"{'w'}.safetensors", "pt") as file:
        file.get_tensor("w")
    safetensors.torch.load_file(str(HERE / "near.safetensors"))
    numpy.loadtxt(table)
    with open(HERE / "loads.log", "a") as log:
        log.write(".")

    def answer(clips):
        from parts import late
        return [helper.LABEL + late.LABEL + (HERE / "lazy.txt").read_text()] * len(clips)

    return answer
"""
TEXTS = {
    "code/mine.py": MODEL,
    "code/helper.py": "LABEL = 'a'",
    "code/parts/late.py": "LABEL = 'a'",
    "code/lazy.txt": "a",
    "table.txt": "1",
    "declared/any.dat": "a",
    "model.yaml": "{python: 'code/mine.py:load', args: {table: table.txt}, files: [declared]}",
}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "first"
    for name, text in TEXTS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "far").mkdir()
    for name in ("code/near.safetensors", "far/w.safetensors"):
        save_file({"w": torch.zeros(2)}, folder / name)
    return folder


def spec_in(folder):
    return load_yaml(folder / "model.yaml", ModelSpec)


def key_in(folder):
    return spec_in(folder).key(folder / "code" / "run" / "memo")


@pytest.mark.parametrize("name", [*list(TEXTS)[:-1], "code/near.safetensors", "far/w.safetensors"])
def test_each_file_that_the_model_reads_changes_the_key(name, folder):
    before = key_in(folder)
    if name in TEXTS:
        (folder / name).write_text(TEXTS[name] + "\n")
    else:
        save_file({"w": torch.ones(2)}, folder / name)
    assert key_in(folder) != before


def test_what_lies_beside_the_model_leaves_the_key_and_causes_no_load(folder):
    before = key_in(folder)
    for name in (
        "session.yaml",
        "notes.py",
        "take.wav",
        "run/results.json",
        "run/cache/detector.safetensors",
    ):
        (folder / "code" / name).parent.mkdir(exist_ok=True)
        (folder / "code" / name).write_text("new")
    assert key_in(folder) == before
    open_model(spec_in(folder))
    assert (folder / "code" / "loads.log").read_text() == "."


def test_a_rerun_finds_the_key_without_torch(folder):
    script = (
        "import sys, pathlib, harness.models, harness.io.yaml\n"
        "folder = pathlib.Path(sys.argv[1])\n"
        "spec = harness.io.yaml.load_yaml(folder / 'model.yaml', harness.models.ModelSpec)\n"
        "print(spec.key(folder / 'code/run/memo'), 'torch' in sys.modules)"
    )
    key = key_in(folder)
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True).split() == [
        key,
        "False",
    ]


def test_a_copy_has_the_same_key_and_its_own_modules(folder, clips):
    copy = shutil.copytree(folder, folder.with_name("second"))
    assert key_in(copy) == key_in(folder)
    for name in ("helper.py", "parts/late.py"):
        (copy / "code" / name).write_text("LABEL = 'b'")
    assert open_model(spec_in(copy))(clips[:1]) == ["bba"]
    assert open_model(spec_in(folder))(clips[:1]) == ["aaa"]


def test_an_edit_of_the_same_size_in_the_same_second_takes_effect(folder, clips):
    for letter in "bc":
        for name in ("helper.py", "parts/late.py"):
            (folder / "code" / name).write_text(f"LABEL = '{letter}'")
        assert open_model(spec_in(folder))(clips[:1]) == [f"{letter}{letter}a"]


def test_a_module_from_elsewhere_counts_for_each_model_that_imports_it(tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "shared_settings.py").write_text("LABEL = 'a'")
    monkeypatch.syspath_prepend(tmp_path / "library")
    specs = []
    for name in ("one", "two"):
        (tmp_path / f"{name}.py").write_text(
            "from shared_settings import LABEL\ndef load(): return lambda x: [LABEL]"
        )
        specs.append(ModelSpec(python=f"{tmp_path / name}.py:load"))
    before = {spec.key(tmp_path / "memo") for spec in specs}
    (tmp_path / "library" / "shared_settings.py").write_text("LABEL = 'other'")
    del sys.modules["shared_settings"]
    assert not before & {spec.key(tmp_path / "memo") for spec in specs}
    del sys.modules["shared_settings"]


def test_settings_that_decide_answers_change_the_key(folder):
    spec = spec_in(folder)
    assert spec.model_copy(update={"input_samples": 100}).key() != spec.key()
    assert spec.model_copy(update={"batch_size": 2}).key() == spec.key()
