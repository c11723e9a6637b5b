"""Agents that turn a request in words into a plan. docs/planners.md describes them."""

from remit.agents.planners.rules import plan_by_rules, rule_planner

__all__ = ["plan_by_rules", "rule_planner"]
