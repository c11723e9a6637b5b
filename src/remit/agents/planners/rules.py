"""The planner that needs no model."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from remit.agents.planners.answers import Answer, Listing, NoPlan, is_declined, to_json
from remit.agents.planners.grammar import read_clauses
from remit.agents.planners.steps import make_steps
from remit.protocol import Quote, ReasoningIntent, TextResponse
from remit.sdk import Agent, Job


def plan_by_rules(words: str, context: Mapping[str, Any] | None = None) -> Answer:
    """The rule-based planner's answer to these words."""
    try:
        return {"steps": make_steps(read_clauses(words), Listing.of(context))}
    except NoPlan as no_plan:
        return no_plan.answer


def rule_planner(
    *,
    name: str = "planner",
    agent_fee: Decimal | str = "0",
    dev_fee: Decimal | str = "0",
    **agent_options: Any,
) -> Agent:
    """Make a planner that bids only on words that its grammar wholly reads. Other options go to `Agent`."""
    agent = Agent(name=name, capabilities=[ReasoningIntent.capability], **agent_options)

    @agent.on("intent-quote")
    async def quote(intent: ReasoningIntent) -> Quote | None:
        if is_declined(read_clauses, intent.data.raw_intent):
            return None
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee)

    @agent.on("execute")
    async def execute(job: Job) -> TextResponse:
        return job.text(to_json(plan_by_rules(job.intent.data.raw_intent, job.intent.data.context)))

    return agent
