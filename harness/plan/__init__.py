"""From a session to the clips that each target needs, with nothing written and nothing played."""

from harness.plan.checks import blaming
from harness.plan.parts import Clip, Plan, PlanState, Target
from harness.plan.planner import benign_clips, make_plan, plan_reference

__all__ = ["Clip", "Plan", "PlanState", "Target", "benign_clips", "blaming", "make_plan", "plan_reference"]
