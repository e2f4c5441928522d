import os
from pathlib import Path

import pytest

# Test workers share the cores, and threads that spin while they wait make each several times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real speech, rooms and noise that docs/development.md describes."""
    if not os.environ.get("OTA_HARNESS_DATA"):
        pytest.skip("set OTA_HARNESS_DATA to run the tests on real audio")
    return Path(os.environ["OTA_HARNESS_DATA"]).resolve()
