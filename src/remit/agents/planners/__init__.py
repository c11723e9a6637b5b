"""Agents that turn a request in words into a plan. docs/planners.md describes them."""

from remit.agents.planners.model import model_planner, plan_by_model
from remit.agents.planners.rules import plan_by_rules, rule_planner

__all__ = ["model_planner", "plan_by_model", "plan_by_rules", "rule_planner"]
