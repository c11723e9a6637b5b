"""The wallet's tools in each real framework, on the devnet."""

import json

import agents
import pydantic_ai
import pytest
from langchain_core.messages import HumanMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage
from langgraph.types import Command

from remit import BlockingDesk, ConfigError, Desk
from remit.actions.requests import REQUESTS
from remit.apps.service import open_service
from remit.integrations import langchain
from tests.integrations.chats import CHATS, AgentsChat, LangGraphChat, PydanticChat, send

pytestmark = pytest.mark.usefixtures("model")
in_each = pytest.mark.parametrize("Chat", CHATS)
either_way = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@in_each
def test_calls_that_share_an_id_are_told_apart_by_turn_and_conversation(Chat, desk, model, paid):
    model.reuses_ids = True
    tools = Chat.remit.wallet_tools(desk)
    assert {tool.name for tool in tools} == {*REQUESTS, "plan", "send_batch", "balances", "payment_status"}
    one, other = Chat(tools), Chat(tools, is_async=True)
    for chat in (one, one, other):
        told = chat.say([send("1")])
        assert told.startswith("Confirmed") and "no second one" not in told
    assert paid() == 3


@in_each
def test_one_turn_makes_one_payment_however_it_is_spelt(Chat, desk, net, paid):
    chat = Chat(Chat.remit.wallet_tools(desk))
    told = chat.say([send("1"), send("1.0", memo="again"), send("2")], [send(1, net.bob, token="usdc")])
    assert (paid(), told.count("Confirmed"), told.count("no second one")) == (3, 4, 2)


@in_each
def test_mistakes_and_outsiders_reach_the_model_as_words(Chat, desk, net, paid):
    desk.request("ask", {"question": "What is my balance?"}, key="the-owners")
    calls = {
        "did you mean amount?": send("1", amont="2"),
        "neither a contact nor an address": send("1", "mallory"),
        "no payment has the reference": ["payment_status", {"reference": "the-owners"}],
        '"USDC"': ["balances", {}],
        "An outside agent answers": ["ask", {"question": "What is my USDC balance?"}],
        "An outside seller answers": ["pay", {"url": net.shop.url, "max": "0.05"}],
    }
    told = Chat(Chat.remit.wallet_tools(desk)).say([*calls.values()])
    assert ([words for words in calls if words not in told], paid()) == ([], 0), told


@in_each
@either_way
def test_the_frameworks_yes_approves_what_was_shown(Chat, is_async, desk, paid, stranger):
    chat = Chat(Chat.remit.wallet_tools(desk), is_async)
    assert chat.say([send("2", stranger)]) is None
    (request,) = chat.waiting
    assert "2 USDC" in request["preview"] and stranger in request["preview"].lower() and paid(stranger) == 0
    assert chat.answer().startswith("Confirmed") and paid(stranger) == 2


@in_each
def test_a_yes_does_not_approve_a_request_that_has_replaced_the_one_shown(Chat, desk, paid, stranger):
    chat = Chat(Chat.remit.wallet_tools(desk))
    chat.say([send("2", stranger)])
    (key,) = [run.key for run in desk.pending() if run.request_id == chat.waiting[0]["id"]]
    desk.cancel(key, by="ann")
    newer = desk.retry(key, by="ann").request_id
    assert newer in (chat.answer() or chat.waiting[0]["id"]) and paid(stranger) == 0


@in_each
def test_by_a_grant_only_the_owner_approves(Chat, desk, grant, paid, stranger):
    chat = Chat(Chat.remit.wallet_tools(Desk.connect(*grant)))
    chat.say([send("1")], [send("2", stranger)])
    (request,) = chat.waiting
    told = chat.answer()
    assert "Waiting for the owner" in told and not request["can_approve"]
    assert (paid(), paid(stranger)) == (1, 0)
    desk.approve(request["id"], by="ann")
    assert chat.say([["payment_status", {"reference": told.split()[-1]}]]).startswith("Confirmed")
    assert paid(stranger) == 2


@in_each
def test_without_a_pause_the_model_is_told_that_it_waits(Chat, desk, stranger):
    told = Chat(Chat.remit.wallet_tools(desk, pause=False, only=["send"])).say([send("2", stranger)])
    assert told.startswith("Waiting for the owner")


def test_a_service_that_has_gone_leaves_the_outcome_unknown(desk, grant, monkeypatch):
    monkeypatch.setattr("remit.actions.connection._PATIENCE_S", 0)
    serving = open_service(desk.perform(_itself), mcp=False)
    with BlockingDesk.connect(desk.perform(lambda _: serving.__aenter__()).url, grant[1]) as remote:
        desk.perform(lambda _: serving.__aexit__(None, None, None))
        assert (
            LangGraphChat(langchain.wallet_tools(remote))
            .say([send("1")])
            .startswith("The outcome is unknown")
        )


async def _itself(desk):
    return desk


@either_way
def test_langgraph_answers_reach_their_own_calls_of_one_node(is_async, desk, paid, stranger):
    chat = LangGraphChat(langchain.wallet_tools(desk), is_async)
    told, asked = chat.say([send("1", stranger), send("2", stranger), send("4", stranger)]), 0
    while told is None:
        (request,), asked = chat.waiting, asked + 1
        told = chat.run(
            Command(resume={"deny" if "2 USDC" in request["preview"] else "approve": request["id"]})
        )
    assert (paid(stranger), asked, told.count("denied")) == (5, 3, 1)


def test_a_plain_yes_approves_nothing_in_a_node_with_two_calls(desk, paid, stranger):
    chat = LangGraphChat(langchain.wallet_tools(desk))
    told = chat.say([send("1", stranger), send("2", stranger)])
    while told is None:
        told = chat.answer()
    assert (paid(stranger), told.count("Waiting for the owner")) == (0, 2)


def test_a_yes_to_a_breakpoint_approves_no_payment_however_often_the_model_asks(desk, paid, stranger):
    chat = LangGraphChat(langchain.wallet_tools(desk))
    for given in ({"messages": [json.dumps([[send("1", stranger)]] * 2)]}, Command(resume=True)):
        assert "__interrupt__" not in chat.graph.invoke(given, chat.config, interrupt_before=["tools"])
    assert (chat.answer().count("Waiting for the owner"), paid(stranger)) == (2, 0)


def test_a_yes_to_the_apps_own_needs_approval_approves_no_payment(desk, paid, stranger):
    tools = AgentsChat.remit.wallet_tools(desk, only=["send"])
    tools[0].needs_approval = True
    chat = AgentsChat(tools)
    assert chat.say([send("1", stranger)], [send("1", stranger)]) is chat.answer() is None
    assert (chat.waiting, chat.answer().count("Waiting for the owner"), paid(stranger)) == ([None], 2, 0)


def test_langgraph_pays_once_if_a_message_is_sent_again_after_the_tools_result(desk, paid):
    chat = LangGraphChat(langchain.wallet_tools(desk))
    for text in (json.dumps([[send("1")]]), json.dumps([[send("1", memo="another request")]])):
        chat.graph.invoke({"messages": [text]}, chat.config, interrupt_after=["tools"])
    assert ("no second one" in chat.run(text), paid()) == (True, 2)


def test_langchains_summary_in_mid_turn_begins_no_new_turn(desk, paid):
    chat = LangGraphChat(langchain.wallet_tools(desk))
    given = {"messages": [json.dumps([[send("1")]] * 2)]}
    kept = chat.graph.invoke(given, chat.config, interrupt_after=["tools"])["messages"]
    summary = HumanMessage("So far: nothing.", additional_kwargs={"lc_source": "summarization"})
    chat.graph.update_state(chat.config, {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), summary, *kept]})
    assert ("no second one" in chat.run(None), paid()) == (True, 1)


def test_langgraph_pays_once_from_whichever_checkpoint_it_is_replayed(desk, paid):
    chat = LangGraphChat(langchain.wallet_tools(desk))
    chat.say([send("1")])
    for earlier in [*chat.graph.get_state_history(chat.config)]:
        assert "Confirmed" in chat.graph.invoke(None, earlier.config)["messages"][-1].text
    assert paid() == 1


def test_outside_a_graph_the_app_must_name_the_turn(desk, paid):
    call = {"type": "tool_call", "id": "call_0", "name": "send", "args": send("1")[1]}
    with pytest.raises(ConfigError, match="turn="):
        langchain.wallet_tools(desk, only=["send"])[0].invoke(call)
    tool = langchain.wallet_tools(desk, only=["send"], turn=lambda config: config["configurable"]["job"])[0]
    for job in "aab":
        assert tool.invoke(call, {"configurable": {"job": job}}).text.startswith("Confirmed")
    assert paid() == 2


def test_an_agents_sdk_run_must_name_its_conversation(desk, paid):
    for pause in (True, False):
        chat = AgentsChat(AgentsChat.remit.wallet_tools(desk, pause=pause))
        chat.id = None
        with pytest.raises((ConfigError, agents.UserError), match="conversation_id"):
            chat.say([send("1")])
    assert paid() == 0


def test_always_approve_lets_no_model_approve_by_asking_twice(desk, paid, stranger):
    chat = AgentsChat(AgentsChat.remit.wallet_tools(desk))
    chat.say([send("1", stranger)], [send("2", stranger)], [send("2", stranger)])
    assert (chat.answer(always_approve=True).count("Waiting for the owner"), paid(stranger)) == (3, 0)


def test_the_same_words_after_an_approved_payment_make_another(desk, paid, stranger):
    chat = AgentsChat(AgentsChat.remit.wallet_tools(desk))
    for _ in range(2):
        assert chat.say([send("1", stranger)]) is None and "no second one" not in chat.answer()
    assert paid(stranger) == 2


def test_a_question_that_is_asked_again_gets_a_fresh_answer(desk):
    ask = [["ask", {"question": "What is my USDC balance?"}]]
    told = LangGraphChat(langchain.wallet_tools(desk)).say(ask, [send("1")], ask).splitlines()
    assert told[0].startswith("An outside agent answers") and told[0] != told[-1]


def test_an_input_guardrail_comes_before_the_payment(desk, paid):
    tools = AgentsChat.remit.wallet_tools(desk, only=["send"])
    refuse = agents.tool_input_guardrail(lambda _: agents.ToolGuardrailFunctionOutput.reject_content("no"))
    tools[0].tool_input_guardrails = [refuse]
    assert (AgentsChat(tools).say([send("1")]), paid()) == ("no", 0)


async def test_an_open_desk_serves_a_default_pydantic_ai_agent_on_its_own_loop(net, paid, stranger):
    async with net.desk() as desk:
        agent = pydantic_ai.Agent("openai:gpt-5.6", tools=PydanticChat.remit.wallet_tools(desk))
        told = (await agent.run(json.dumps([[send("1"), send("1", stranger)]]))).output
        assert "Waiting for the owner" in told and paid() == 1
        assert (await desk.get(told.split()[-1])).requester == "pydantic-ai"


@in_each
def test_a_plan_is_shown_as_a_whole_and_runs_once(Chat, desk, paid):
    chat, field = Chat(Chat.remit.wallet_tools(desk)), REQUESTS["do"].fields[0].name
    plan = [["do", {field: "send 1 USDC to bob and then send 2 USDC to bob"}]]
    assert chat.say(plan, plan) is None
    assert "1 USDC" in chat.waiting[0]["preview"] and "2 USDC" in chat.waiting[0]["preview"] and paid() == 0
    told = chat.answer()
    assert (told.count("Confirmed"), told.count("no second one"), paid()) == (2, 1, 3), told


@in_each
def test_steps_and_rows_are_paid_once_however_they_are_spelt(Chat, desk, paid):
    rows = [{"to": "bob", "amount": n, "token": "USDC", "id": f"r{n}"} for n in (1, 2)]
    step = {"do": "send", "to": "bob", "amount": "4", "token": "USDC"}
    told = Chat(Chat.remit.wallet_tools(desk)).say(
        [["send_batch", {"rows": rows}], ["plan", {"steps": [step]}]],
        [
            ["send_batch", {"rows": rows[::-1]}],
            ["plan", {"steps": [step | {"amount": 4.0, "token": "usdc"}]}],
        ],
    )
    assert (paid(), told.count("Confirmed"), told.count("no second one")) == (7, 4, 2), told
