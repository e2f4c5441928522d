"""The kinds of recorder."""

from typing import Literal

DIGITAL = "digital"
"""The name of the built-in recorder whose captures are the source clips themselves."""

RecorderKind = Literal["digital", "simulate", "device", "files", "browser"]
