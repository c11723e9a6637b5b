"""The two requests whose arguments are lists, as JSON: a plan's steps and a batch's rows."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field as Described
from pydantic import create_model

from remit.actions.arguments import Arguments, arguments_of
from remit.actions.batches import batch_intent
from remit.actions.requests import BRIDGE, MEMO, PAY, SEND, SWAP, Field, RequestType
from remit.actions.steps import VERBS, plan_intent
from remit.protocol import Intent
from remit.wallet.directory import Directory
from remit.wallet.kinds.batch import MAX_ROWS
from remit.wallet.kinds.plan import MAX_STEPS

_OWN_FIELDS = (
    Field("do", f"One of {', '.join(VERBS)}. Give only the fields that this request takes."),
    Field("share", 'In place of an amount: a percentage like "50%", or "rest".', "SHARE"),
    Field("of", "The number of the earlier step whose output is shared. Without it, the balance is.", "N"),
    Field("to", "For send, a contact's name or an address. For bridge, the chain where it arrives.", "TO"),
    Field("token", "For send, bridge and pay: the token's symbol.", "SYMBOL"),
)
_REQUESTS_FIELDS = {
    field.name: Field(field.name, field.help, "OPTIONAL")
    for request in (SWAP, SEND, BRIDGE, PAY)
    for field in request.fields
    if all(field.name != own.name for own in _OWN_FIELDS)
}
Step = arguments_of("PlanStep", [*_OWN_FIELDS, *_REQUESTS_FIELDS.values()])
Payout = arguments_of(
    "Payout",
    [
        *(field for field in SEND.fields if field.name != "max_fee"),
        Field("id", "Names the row. Two rows with the same recipient, chain and token each need one.", "ID"),
    ],
)


class ListRequest(RequestType):
    def arguments(self, base: type[Arguments] = Arguments) -> type[Arguments]:
        name, item, most = ("steps", Step, MAX_STEPS) if self is PLAN else ("rows", Payout, MAX_ROWS)
        items: dict[str, Any] = {name: Annotated[list[item], Described(min_length=1, max_length=most)]}  # type: ignore[valid-type]
        return create_model(self.name, __base__=arguments_of(self.name, self.fields, base), **items)

    def intent(self, wallet: Directory, values: Mapping[str, Any]) -> Intent:
        return plan_intent(wallet, values["steps"]) if self is PLAN else batch_intent(wallet, values["rows"])


PLAN = ListRequest(
    "plan",
    "Carry out several swaps, sends, bridges or paid requests in turn, with one preview and one decision. "
    "If a step fails, those before it stay done.",
    (MEMO,),
    (),
)
SEND_BATCH = ListRequest(
    "send_batch",
    "Send tokens to many recipients, with one preview and one decision. A row that fails holds up no other.",
    (MEMO,),
    (),
)
