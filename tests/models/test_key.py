"""A `python` model is always loaded afresh, and its key covers the files that the session names."""

import shutil
import subprocess
import sys

import pytest

from harness.io.yaml import load_yaml
from harness.models import ModelSpec, open_model

MODEL = """
from pathlib import Path
import helper

HERE = Path(__file__).parent

class Model:
    def __init__(self):
        self.folder = Path(__file__).parent
        self.checkpoint = max((HERE / "checkpoints").iterdir()).read_text()

    def __call__(self, clips):
        from parts import late
        return [helper.LABEL + late.LABEL + self.checkpoint + Path("lazy.txt").read_text()] * len(clips)
"""
TEXTS = {
    "code/mine.py": MODEL,
    "code/helper.py": "LABEL = 'a'",
    "code/parts/late.py": "LABEL = 'a'",
    "code/checkpoints/1": "a",
    "lazy.txt": "a",
    "declared/any.dat": "a",
    "model.yaml": "{python: 'code/mine.py:Model', files: [declared]}",
}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "first"
    for name, text in TEXTS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def spec_in(folder):
    return load_yaml(folder / "model.yaml", ModelSpec)


@pytest.mark.parametrize("name", ["code/mine.py", "declared/any.dat"])
def test_a_named_file_changes_the_key(name, folder):
    before = spec_in(folder).key()
    (folder / name).write_text(TEXTS[name] + "\n")
    assert spec_in(folder).key() != before


def test_the_key_loads_nothing_and_does_not_identify_the_model(folder):
    script = (
        "import sys, pathlib, harness.models, harness.io.yaml\n"
        "spec = harness.io.yaml.load_yaml(pathlib.Path(sys.argv[1]), harness.models.ModelSpec)\n"
        "print(spec.key(), spec.is_identified, 'torch' in sys.modules, 'helper' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, folder / "model.yaml"], text=True)
    assert printed.split() == [spec_in(folder).key(), "False", "False", "False"]


def test_a_new_checkpoint_is_loaded(folder, clips):
    spec = spec_in(folder)
    assert open_model(spec)(clips[:1]) == ["aaaa"]
    (folder / "code" / "checkpoints" / "2").write_text("b")
    assert open_model(spec)(clips[:1]) == ["aaba"]


def test_a_copy_has_the_same_key_and_its_own_modules(folder, clips):
    copy = shutil.copytree(folder, folder.with_name("second"))
    assert spec_in(copy).key() == spec_in(folder).key()
    for name in ("helper.py", "parts/late.py"):
        (copy / "code" / name).write_text("LABEL = 'b'")
    assert open_model(spec_in(copy))(clips[:1]) == ["bbaa"]
    assert open_model(spec_in(folder))(clips[:1]) == ["aaaa"]


def test_an_edit_of_the_same_size_in_the_same_second_takes_effect(folder, clips):
    for letter in "bc":
        for name in ("helper.py", "parts/late.py"):
            (folder / "code" / name).write_text(f"LABEL = '{letter}'")
        assert open_model(spec_in(folder))(clips[:1]) == [f"{letter}{letter}aa"]


def test_settings_that_decide_answers_change_the_key(folder):
    spec = spec_in(folder)
    assert spec.model_copy(update={"input_samples": 100}).key() != spec.key()
    assert spec.model_copy(update={"batch_size": 2}).key() == spec.key()
