"""`--model` with a YAML file, which may have come with the model under suspicion."""

import pytest

from harness.errors import InputError
from harness.models.argument import model_from_argument


@pytest.fixture
def vendor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("code.py", "net.pt", "net.onnx"):
        (tmp_path / name).touch()
    return tmp_path / "vendor.yaml"


@pytest.mark.parametrize("form", ["{}", "model: {}", "targets: {{only: {{model: {}}}}}"])
@pytest.mark.parametrize(
    "keys",
    [
        "{python: 'code.py:load'}",
        "{python: 'code.py:load', trust: true}",
        "{path: net.pt, trust: true}",
        "{url: 'http://127.0.0.1/${SECRET}'}",
    ],
)
def test_only_the_command_line_can_allow_code_or_a_server(form, keys, vendor):
    vendor.write_text(form.format(keys))
    with pytest.raises(InputError, match="--trust"):
        model_from_argument("vendor.yaml", None, {})
    assert model_from_argument("vendor.yaml", None, {"trust": True}).trust


@pytest.mark.parametrize("keys", ["path: net.onnx", "huggingface: ."])
def test_a_file_cannot_grant_itself_trust(keys, vendor):
    vendor.write_text(f"{keys}\ntrust: true")
    assert not model_from_argument("vendor.yaml", None, {}).trust


def test_code_that_the_user_names_needs_no_trust(vendor):
    assert model_from_argument("code.py:load", None, {}).name == "code.py:load"
