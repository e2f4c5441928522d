"""From a session to the clips that each target needs, with nothing written and nothing played."""

from harness.plan.checks import blaming
from harness.plan.parts import Clip, Memory, Plan, Target
from harness.plan.planner import make_plan

__all__ = ["Clip", "Memory", "Plan", "Target", "blaming", "make_plan"]
