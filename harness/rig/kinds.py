"""The kinds of recorder."""

from typing import Literal

DIGITAL = "digital"
"""The recorder that stands for the source clips, with no air. Its captures are the sources."""

RecorderKind = Literal["digital", "simulate", "device", "files", "browser"]
