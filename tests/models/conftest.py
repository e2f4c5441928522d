import pytest
import torch

from harness.io.yaml import load_yaml
from harness.models import ModelSpec


@pytest.fixture
def write_spec(tmp_path):
    """Reads a model's keys as a session in the test's folder would."""

    def write(text):
        (tmp_path / "model.yaml").write_text(text)
        return load_yaml(tmp_path / "model.yaml", ModelSpec)

    return write


@pytest.fixture
def clips():
    return 0.1 * torch.randn(7, 1600, generator=torch.Generator().manual_seed(0))
