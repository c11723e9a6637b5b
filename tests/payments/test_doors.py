"""The commands, the console, MCP and chat take the same requests, and share one inbox."""

import pytest
import typer

from remit import Intent, ProtocolError, TextIntent, ToolCall
from remit.actions.requests import REQUESTS
from remit.apps.cli import app

SWAP = {"amount": "50", "sell": "USDC", "buy": "WETH"}
OPTIONS = {
    "chain": "evm",
    "slippage": "0.3",
    "min_out": "0.02",
    "dex": "alpha",
    "max_fee": "0.25",
    "memo": "Q3",
}


async def by_command(owner, name, values):
    fields = REQUESTS[name].fields
    words = [values.pop(field.name) for field in fields if field.is_required]
    flags = [f"--{name.replace('_', '-')}={text}" for name, text in values.items()]
    done = await owner.cli(name, *words, *flags, "--unattended", code=None)
    return done.output if done.exit_code == 2 else None


async def by_console(owner, name, values):
    async with owner.console() as console:
        reply = await console.post(f"/v1/requests/{name}", json={"key": "k"} | values)
    return None if reply.is_success else reply.text


async def by_mcp(owner, name, values):
    async with owner.mcp() as client:
        result = await client.call_tool(name, values | {"key": "k"})
    return result.content[0].text if result.is_error else None


async def by_chat(owner, name, values):
    session = (await owner.chat(ToolCall(name, values))).session("ann")
    turn = await session.complete("Please do it.")
    return next((action.output for action in turn.actions if action.status == "invalid"), None)


DOORS = [by_command, by_console, by_mcp, by_chat]
"""Each makes a request, and returns its complaint about the arguments, if it has one."""


@pytest.mark.parametrize("door", DOORS)
async def test_each_door_applies_every_field_and_names_one_that_it_does_not_know(owner, desk, door):
    owner.configure(policy={"ask": "always"})
    assert "minOut" in await door(owner, "swap", SWAP | {"minOut": "1"})
    assert await desk.history() == []

    assert {field.name for field in REQUESTS["swap"].fields} == {*SWAP, *OPTIONS}
    assert await door(owner, "swap", SWAP | OPTIONS) is None
    (run,) = await desk.pending()
    data = run.intent["data"]
    assert (run.status, run.chain, run.memo, bool(run.requester)) == ("waiting", "evm", "Q3", True)
    assert (data["minAmountOut"], data["dex"], str(data["slippage"])) == (str(2 * 10**16), "alpha", "0.3")
    assert str(run.intent["metadata"]["maxFee"]) == "0.25"


async def test_each_door_lists_the_same_fields(owner):
    seen = []
    await (await owner.chat(seen=seen, plans=True, pay=True, bridge=True)).session("ann").complete("Hello.")
    chat = {tool.name: tool.parameters for tool in seen[0][1]}
    async with owner.mcp() as client:
        mcp = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
    commands = typer.main.get_command(app).commands
    for name, request in REQUESTS.items():
        fields = {field.name for field in request.fields}
        assert set(chat[name]["properties"]) == set(mcp[name]["properties"]) - {"key"} == fields
        assert {field.keyword for field in request.fields} <= {each.name for each in commands[name].params}


async def test_mcp_names_an_argument_that_it_would_have_ignored(owner):
    async with owner.mcp() as client:
        for name, value in {"minOut": "1", "to": owner.stranger, "dry_run": True}.items():
            result = await client.call_tool("swap", SWAP | {"key": "k", name: value})
            assert result.is_error and f"{name} is not an argument" in result.content[0].text
    assert owner.nonce() == 0


async def test_mcp_reads_numbers_exactly_or_not_at_all(owner):
    async with owner.mcp() as client:

        async def send(amount, key, **more):
            return await client.call_tool(
                "send", {"amount": amount, "token": "USDC", "to": owner.friend, "key": key} | more
            )

        paid = [await send(5, 1042), await send("5.0", "1042"), await send(0.1, 7, chain=None, memo="")]
        assert [each.structured_content["status"] for each in paid] == ["confirmed"] * 3
        for amount in (0.1 + 0.2, 1e-7, True, -5):
            assert (await send(amount, "odd")).is_error
    assert owner.evm.balance(owner.friend, "USDC") == 5_100_000


async def test_unattended_signs_what_is_covered_and_asks_the_owner_for_the_rest(owner):
    await owner.cli("send", "1", "USDC", owner.friend, "--unattended")
    send = ("send", "5", "USDC", owner.stranger, "--key", "k", "--memo", "Invoice 12\x1b[2J")
    assert "--unattended" in (await owner.cli(*send, code=3)).stdout
    waiting = await owner.json(*send, "--unattended", code=4)
    inbox = (await owner.cli("pending")).stdout
    assert all(word in inbox for word in ("key k", "Invoice 12", "Asked by", "until")) and "\x1b" not in inbox
    await owner.cli("approve", waiting["requestId"], "--by", "ann")
    assert (await owner.json(*send, "--unattended"))["approvedBy"] == "ann"
    assert (owner.usdc(owner.friend), owner.usdc(owner.stranger)) == (1, 5)


async def test_text_that_cannot_be_stored_is_refused_as_bad_input(desk):
    for intent in (TextIntent.of("\ud800"), Intent.custom("print", {"title": "\ud800"})):
        with pytest.raises(ProtocolError, match="cannot be written"):
            await desk.run(intent)


async def test_a_memo_that_is_too_long_is_refused_before_anything_is_asked(owner, desk):
    done = await owner.cli("send", "5", "USDC", owner.friend, "--yes", "--memo", "x" * 281, code=2)
    assert ("280 characters" in done.stderr, await desk.history()) == (True, [])


@pytest.mark.parametrize(("decision", "status", "paid"), [("approve", "done", 5), ("deny", "failed", 0)])
async def test_a_chats_payment_is_one_request_and_needs_one_decision(owner, caplog, decision, status, paid):
    send = {"amount": "5", "token": "USDC", "to": owner.stranger}
    again = send | {"amount": 5, "token": "usdc", "memo": "once more"}
    swarm = await owner.chat(ToolCall("send", send), "It waits.", ToolCall("send", again), "It still waits.")
    session = swarm.session("ann")
    turns = [await session.complete(text) for text in ("Pay them.", "Pay them, I said.")]
    assert {action.status for turn in turns for action in turn.actions} == {"needs_approval"}
    assert (await swarm.pending(), [each for each in caplog.records if each.exc_info]) == ([], [])

    (request,) = await owner.json("pending")
    assert request["requester"] == "chat (ann)"
    await owner.cli(decision, request["id"])
    assert owner.usdc(owner.stranger) == paid
    assert [action.status for action in (await session.resume()).actions] == [status]
    assert (await owner.json("pending"), owner.usdc(owner.stranger)) == ([], paid)


async def test_a_chat_agent_gets_plans_and_batches_only_when_they_are_asked_for(owner):
    seen = []
    await (await owner.chat(seen=seen)).session("ann").complete("Hello.")
    assert not {"do", "plan", "send_batch"} & {tool.name for tool in seen[0][1]}
    fetch = ToolCall("plan", {"steps": [{"do": "PAY", "url": "https://example.com/", "max": "1"}]})
    turn = await (await owner.chat(fetch, plans=True, pay=False)).session("bea").complete("Buy it.")
    assert "cannot `pay` here" in turn.actions[0].output


async def test_a_chat_is_never_told_that_a_stopped_plan_did_nothing(owner, desk):
    async def freeze_once_paid(*_):
        if owner.nonce():
            await desk.wallet.control.freeze(by="ann")

    owner.before_signing(freeze_once_paid)
    steps = [{"do": "send", "amount": amount, "token": "USDC", "to": owner.friend} for amount in (2, 3)]
    swarm = await owner.chat(ToolCall("plan", {"steps": steps}), plans=True)
    (action,) = (await swarm.session("ann").complete("Pay twice.")).actions
    assert (action.status, owner.usdc(owner.friend)) == ("done", 2)
    assert action.output.startswith("Stopped") and "Part of this was carried out" in action.output


async def test_a_chats_batch_is_one_request_however_its_rows_are_written(owner, desk):
    rows = [{"to": to, "amount": "2", "token": "USDC"} for to in (owner.friend, owner.stranger)]
    again = [row | {"amount": 2.0, "token": "usdc", "memo": "once more"} for row in rows[::-1]]
    calls = [ToolCall("send_batch", {"rows": each}) for each in (rows, again)]
    session = (await owner.chat(calls[0], "It waits.", calls[1], batches=True)).session("ann")
    turns = [await session.complete(text) for text in ("Pay them.", "Pay them, I said.")]
    assert {action.status for turn in turns for action in turn.actions} == {"needs_approval"}
    (run,) = await desk.pending()
    await desk.approve(run.request_id, by="ann")
    assert [action.status for action in (await session.resume()).actions] == ["done"]
    assert (owner.usdc(owner.friend), owner.usdc(owner.stranger)) == (2, 2)
