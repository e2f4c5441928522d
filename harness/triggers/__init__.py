"""Triggers: the changes to a clip that a backdoor may answer to."""

from harness.triggers.base import Trigger
from harness.triggers.kinds import TriggerSpec

__all__ = ["Trigger", "TriggerSpec"]
