"""A plan: payments in turn, written out or still in words."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, StrictStr, model_validator

from remit.protocol import Intent
from remit.protocol.formats import printable
from remit.protocol.wire import Omittable, WireModel
from remit.wallet.bundles.state import PLAN
from remit.wallet.kinds.base import BundleKind, Show

MAX_STEPS = 10
MAX_WORDS_CHARS = 2000


class PlanData(WireModel):
    """The data of an intent for a plan. A step has the fields of its request, as a person types them."""

    model_config = ConfigDict(extra="forbid")

    words: Omittable[Annotated[StrictStr, Field(min_length=1, max_length=MAX_WORDS_CHARS)]] = None
    steps: Omittable[
        Annotated[tuple[dict[StrictStr, StrictStr], ...], Field(min_length=1, max_length=MAX_STEPS)]
    ] = None

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if (self.words is None) == (self.steps is None):
            raise ValueError("a plan has either words or steps")
        return self


class PlanKind(BundleKind):
    name = verb = PLAN

    def identity(self, intent: Intent) -> dict[str, Any]:
        return {PLAN: PlanData.from_dict(intent.data).model_dump()}

    def summary(self, intent: Intent, show: Show) -> str:
        asked = PlanData.from_dict(intent.data)
        verbs = ", then ".join(step.get("do", "") for step in asked.steps or ())
        return printable(f'Plan: "{asked.words}"' if asked.words else f"Plan: {verbs}", 300)
