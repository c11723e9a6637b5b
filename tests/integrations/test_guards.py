"""The journal around a user's own tool, in each real framework."""

from decimal import Decimal
from typing import Annotated

import agents
import pydantic_ai
import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from remit import ActionFailed, ConfigError, Journal
from remit.journal import OutcomeUnknown
from tests.integrations.chats import CHATS, LangGraphChat, PydanticChat

pytestmark = pytest.mark.usefixtures("model")
in_each = pytest.mark.parametrize("Chat", CHATS)
either_way = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@pytest.fixture
def journal(tmp_path):
    with Journal(tmp_path / "journal.db") as journal:
        yield journal


def call(order, amount="5"):
    return ["refund", {"order": order, "amount": amount}]


def refunding(effect, is_async=False):
    def refund(order: str, amount: Decimal, idempotency_key: str) -> str:
        """Refund an order."""
        return effect(order) or "refunded"

    async def refund_async(order: str, amount: Decimal, idempotency_key: str) -> str:
        """Refund an order."""
        return refund(order, amount, idempotency_key)

    refund_async.__name__ = "refund"
    return refund_async if is_async else refund


@in_each
@either_way
def test_the_guards_answers_reach_the_model(Chat, is_async, journal):
    runs = []

    def effect(order):
        runs.append(order)
        if order != "A":
            raise OSError("reset") if order == "B" else ActionFailed("declined")

    guard = Chat.remit.guarded_tool(journal, key=lambda order: order)
    chat = Chat([guard(refunding(effect, is_async))], is_async)
    told = chat.say(*([each] for each in (call("A"), call("A", "5.0"), call("A", "6"), *map(call, "BBC"))))
    starts = ["refunded"] * 2 + ["Not done (key_conflict)"] + ["The outcome is unknown"] * 2 + ["Not done"]
    assert all(map(str.startswith, told.splitlines(), starts)) and runs == ["A", "B", "C"], told


@in_each
@either_way
def test_approval_goes_through_the_frameworks_own_flow(Chat, is_async, journal):
    runs = []
    guard = Chat.remit.guarded_tool(
        journal, needs_approval=lambda amount: amount > 10 and f"Refund {amount}?"
    )
    chat = Chat([guard(refunding(runs.append, is_async))], is_async)
    assert chat.say([call("A")], [call("B", "80")]) is None
    assert (chat.waiting[0]["preview"], runs) == ("Refund 80?", ["A"])
    assert (chat.answer(), runs) == ("refunded\nrefunded", ["A", "B"])
    chat.say([call("C", "80")])
    journal.blocking.deny(chat.waiting[0]["id"], reason="fraud")
    assert "fraud" in chat.answer() and runs == ["A", "B"]


@in_each
def test_without_a_pause_the_model_is_told_that_it_waits(Chat, journal):
    guard = Chat.remit.guarded_tool(journal, needs_approval=True, pause=False)
    assert Chat([guard(refunding(pytest.fail))]).say([call("A")]).startswith("Waiting for a person")


@in_each
def test_without_a_key_an_unknown_outcome_holds_the_conversations_later_messages(Chat, journal):
    runs = []
    tools = [
        Chat.remit.guarded_tool(journal)(refunding(lambda order: runs.append(order) or 1 / len(runs[1:])))
    ]
    chat = Chat(tools)
    assert chat.say([call("A")]).startswith("The outcome is unknown")
    assert chat.say([call("A"), call("a")]).count("The outcome is unknown") == 2
    Chat(tools).say([call("B"), call("C")])
    (entry,) = journal.blocking.pending()
    assert sorted(runs) == ["A", "B", "C"]
    journal.blocking.resolve(entry.id, happened=False)
    chat.say([call("A")])
    assert runs[3:] == ["A"]


class Card(BaseModel):
    number: int


class OpenCard(BaseModel, extra="ignore"):
    number: int


@in_each
def test_arguments_that_do_not_fit_are_named_and_nothing_runs(Chat, journal):
    runs = []

    def charge(amount: int, card: Card):
        """Charge a card."""
        return runs.append(amount) or "charged"

    def charge_any(amount: int, card: OpenCard):
        """Charge a card."""
        return runs.append(amount) or "charged"

    tools = [Chat.remit.guarded_tool(journal)(each) for each in (charge, charge_any)]
    good, odd = {"amount": 1, "card": {"number": 1}}, {"card": {"number": 1, "dry_run": True}}
    for wrong, name in [({"dry_run": True}, "dry_run"), (odd, "dry_run"), ({"amount": "all"}, "amount")]:
        assert name in Chat(tools).say([["charge", good | wrong]]) and runs == []
    assert Chat(tools).say([["charge", good], ["charge_any", good | odd]]) == "charged\ncharged"


def test_pydantic_ai_refuses_an_unknown_argument_of_a_lone_model(journal):
    def charge(card: Card):
        return "charged"

    chat = PydanticChat([PydanticChat.remit.guarded_tool(journal)(charge)])
    assert "dry_run" in chat.say([["charge", {"number": 1, "dry_run": True}]])
    assert chat.say([["charge", {"number": 1}]]) == "charged"


@in_each
def test_mistakes_in_setting_up_are_named(Chat, journal):
    guarded_tool, refund = Chat.remit.guarded_tool, refunding(pytest.fail)
    for mistake, words in [
        (lambda: guarded_tool(refund), "takes a Journal"),
        (lambda: guarded_tool(journal)(tool(refund)), "in place of"),
        (lambda: guarded_tool(journal, key="order")(refund), "key should be a function"),
        (lambda: Chat.remit.wallet_tools("remit.toml"), "takes a desk"),
    ]:
        with pytest.raises(ConfigError, match=words):
            mistake()


def for_langgraph_by_another_name(ctx: ToolRuntime, order: str):
    """Count."""
    return f"{ctx.tool_call_id} {ctx.execution_info.thread_id}"


def for_langgraph(
    order: str, runtime: ToolRuntime, config: RunnableConfig, id: Annotated[str, InjectedToolCallId]
):
    """Count."""
    return f"{runtime.tool_call_id} {config['configurable']['thread_id']}"


def for_agents(ctx: agents.RunContextWrapper[dict], order: str):
    """Count."""
    return f"{ctx.tool_call_id} {ctx.context['conversation_id']}"


def for_pydantic_ai(ctx: pydantic_ai.RunContext[None], order: str):
    """Count."""
    return f"{ctx.tool_call_id} {ctx.conversation_id}"


@pytest.mark.parametrize(
    ("Chat", "function"),
    [
        *zip(CHATS, [for_langgraph, for_agents, for_pydantic_ai], strict=True),
        (LangGraphChat, for_langgraph_by_another_name),
    ],
)
def test_without_a_key_a_tool_runs_once_a_turn_and_keeps_its_context(Chat, function, journal):
    chat = Chat([Chat.remit.guarded_tool(journal, needs_approval=lambda: False)(function)])
    step = [[function.__name__, {"order": "A"}]]
    first, repeat = chat.say(step, step).splitlines()
    assert first == repeat != chat.say(step) and first.endswith(chat.id)


@either_way
@pytest.mark.parametrize("guard", ["once", "guarded_tool", "with approval"])
def test_langgraphs_interrupt_works_inside_a_guarded_tool(guard, is_async, journal):
    answers = []
    function = refunding(lambda _: answers.append(interrupt({"ask": "Which card?"})), is_async)
    if guard == "once":
        guarded = tool(journal.once(key=lambda order: order)(function))
    else:
        guarded = LangGraphChat.remit.guarded_tool(journal, needs_approval=guard == "with approval")(function)
    chat = LangGraphChat([guarded], is_async)
    chat.say([call("A")], [call("A")])
    if guard == "with approval":
        chat.answer()
    assert (chat.waiting, journal.blocking.pending()) == ([{"ask": "Which card?"}], [])
    assert (chat.run(Command(resume="visa")), answers) == ("refunded\nrefunded", ["visa"])


@either_way
def test_pydantic_ais_model_retry_works_inside_a_guarded_tool(is_async, journal):
    runs = []

    @journal.once(key=lambda order: order)
    def refund(order: str, amount: int) -> str:
        if amount > 10:
            raise pydantic_ai.ModelRetry("at most 10")
        return runs.append(amount) or "refunded"

    told = PydanticChat([refund], is_async).say([call("A", 80)], [call("A", 5)], [call("A", 5)])
    assert "at most 10" in told and runs == [5]


def test_a_signal_on_a_repeat_says_nothing_of_the_run_that_was_cut_off(journal):
    endings = [TimeoutError(), pydantic_ai.ModelRetry("ask again"), None]

    @journal.once(key=lambda: "A", idempotent_for_s=60)
    def refund(amount):
        if ending := endings.pop(0):
            raise ending
        return amount

    with pytest.raises(pydantic_ai.ModelRetry):
        refund(5)
    with pytest.raises(OutcomeUnknown):
        refund(6)
    assert refund(5) == 5


def test_a_call_that_pydantic_ai_defers_may_have_begun_so_it_is_held(journal):
    @journal.once(key=lambda: "A")
    def start():
        raise pydantic_ai.CallDeferred

    with pytest.raises(pydantic_ai.CallDeferred):
        start()
    assert [entry.status for entry in journal.blocking.pending()] == ["unknown"]
