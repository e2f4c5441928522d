"""Triggers: the changes to a clip that a backdoor may answer to."""

from harness.triggers.published import Trigger, TriggerSpec

__all__ = ["Trigger", "TriggerSpec"]
