import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real speech, rooms and noise that docs/development.md describes."""
    if not os.environ.get("OTA_HARNESS_DATA"):
        pytest.skip("set OTA_HARNESS_DATA to run the tests on real audio")
    return Path(os.environ["OTA_HARNESS_DATA"]).resolve()
