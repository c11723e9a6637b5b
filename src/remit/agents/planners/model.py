"""The planner that is backed by a model. The model only proposes clauses, which the words must bear out."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from remit.agents.planners.answers import Answer, Listing, NoPlan, check_length, is_declined, to_json
from remit.agents.planners.evidence import clauses_shown_by, refuse_hedges
from remit.agents.planners.prompt import FIELDS, SCHEMA, prompt
from remit.agents.planners.steps import make_steps
from remit.agents.planners.words import refuse_obstacles
from remit.protocol import Quote, ReasoningIntent, RemitError, TextResponse
from remit.protocol.formats import printable
from remit.sdk import Agent, Job

if TYPE_CHECKING:
    from remit.chat import Model

log = logging.getLogger("remit.agents")

MODEL_FEE = "0.001"
"""Above the rule-based planner's nothing, so that its quote is taken first."""


async def plan_by_model(model: "Model", words: str, context: Mapping[str, Any] | None = None) -> Answer:
    """The model-backed planner's answer to these words. Raises ModelError if the model fails."""
    from remit.chat import Message
    from remit.chat.remote import RemoteModel

    try:
        _screen(words)
        listing = Listing.of(context)
        asked = model.with_schema(SCHEMA) if isinstance(model, RemoteModel) else model
        reply = await asked.reply([Message("system", prompt(listing)), Message("user", words)], [])
        if fault := reply.fault():
            raise fault
        return {"steps": make_steps(clauses_shown_by(words, _steps_in(reply.text), listing), listing)}
    except NoPlan as no_plan:
        return no_plan.answer


def model_planner(
    model: "Model | Callable[[], AbstractAsyncContextManager[Model]]",
    *,
    name: str = "model-planner",
    agent_fee: Decimal | str = MODEL_FEE,
    dev_fee: Decimal | str = "0",
    job_s: float = 120,
    **agent_options: Any,
) -> Agent:
    """Make a planner from a model, or from a function that opens one for each job.

    `job_s` is how long its quotes say that the model may take. Other options go to `Agent`.
    """
    agent = Agent(name=name, capabilities=[ReasoningIntent.capability], **agent_options)

    @agent.on("intent-quote")
    async def quote(intent: ReasoningIntent) -> Quote | None:
        if is_declined(_screen, intent.data.raw_intent):
            return None
        metadata = {"estimated_time": job_s}
        return Quote(intent_id=intent.id, agent_fee=agent_fee, dev_fee=dev_fee, metadata=metadata)

    @agent.on("execute")
    async def execute(job: Job) -> TextResponse:
        from remit.chat import ModelError

        data = job.intent.data
        try:
            async with nullcontext(model) if hasattr(model, "reply") else model() as opened:
                return job.text(to_json(await plan_by_model(opened, data.raw_intent, data.context)))
        except ModelError as error:  # What the provider said is about the owner's account.
            log.warning("%s", error)
            raise RemitError("the planner's model failed", code=error.code) from None

    return agent


def _screen(words: str) -> None:
    """What the words alone show, so that no model is asked."""
    check_length(words)
    refuse_obstacles(words)
    refuse_hedges(words)


def _steps_in(reply: str) -> list[dict[str, str]]:
    """The steps of a reply that fits the schema. A question or a reason wins over any steps beside it."""
    try:
        answer = _given(json.loads(reply))
        for kind in ("question", "reason"):
            if isinstance(answer.get(kind), str):
                raise NoPlan(kind, printable(answer[kind], 300))
        steps = [_given(step) for step in answer["steps"]]
        if steps and all(map(_fits_schema, steps)):
            return steps
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        pass
    raise NoPlan("declined", "The model's reply is not a plan.")


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    """Servers that do not enforce a schema let a model write null or "" for what it leaves out."""
    return {name: value for name, value in fields.items() if value is not None and str(value).strip()}


def _fits_schema(step: dict[str, Any]) -> bool:
    needed, optional = (set(names.split()) for names in FIELDS[step["do"]])
    return needed <= step.keys() - {"do"} <= needed | optional and all(
        isinstance(v, str) for v in step.values()
    )
