"""Tools of a real MCP server, through the SDK's own client."""

import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.server import MCPServer
from mcp.types import CallToolResult

from remit.chat import ToolCall, mcp_tools
from remit.protocol import ConfigError
from tests.chat.kit import Bot, outputs, script, statuses

LOOKUP_SERVER = """
from mcp.server import MCPServer
server = MCPServer("shop")

@server.tool(name="orders.find")
def find(number: int) -> str:
    "Find an order."
    return f"order {number} is paid"

server.run()
"""


def shop(refunds):
    server = MCPServer("shop")

    @server.tool()
    def refund(amount: int, key: str) -> str:
        refunds.append((amount, key))
        if amount == 13:
            raise RuntimeError("ledger offline")
        return f"refunded {amount}"

    return server


async def test_a_read_tool_over_stdio_has_its_schema_enforced():
    bot = Bot(":memory:", script([ToolCall("orders_find", {"number": number}) for number in (7, "lots")]))
    swarm = bot.swarm()
    async with (
        Client(StdioServerParameters(command=sys.executable, args=["-c", LOOKUP_SERVER])) as client,
        swarm,
    ):
        (await mcp_tools(client))["orders.find"].add_as_fetch_info(swarm, agent="payments")
        await swarm.session("c").complete("go")
    found, refused = outputs(bot.requests[-1])
    assert found == "order 7 is paid" and refused.startswith("Not run: invalid arguments. number:")


async def test_a_commit_action_runs_once_with_a_key_that_the_model_cannot_choose():
    refunds, offered = [], []
    replies = script(*(ToolCall("refund", {"amount": amount, "key": "mine"}) for amount in (5, 5.0)))
    bot = Bot(":memory:", lambda messages, tools: offered.extend(tools) or replies(messages, tools))
    swarm = bot.swarm()
    async with Client(shop(refunds)) as client, swarm:
        tool = (await mcp_tools(client))["refund"]
        with pytest.raises(ConfigError, match="no argument"):
            tool.add_as_commit_action(swarm, agent="payments", key_argument="token")
        tool.add_as_commit_action(swarm, agent="payments", key_argument="key", success_message="Say so")
        (action,) = (await swarm.session("c").complete("go")).actions
    assert (refunds, action.output) == ([(5, action.id)], "refunded 5")
    assert list(offered[1].parameters["properties"]) == ["amount"]


@pytest.mark.parametrize(("clean", "status"), [(False, "unknown"), (True, "failed")])
async def test_a_reported_error_leaves_the_outcome_unknown_unless_declared_clean(clean, status):
    swarm = Bot(":memory:", script(ToolCall("refund", {"amount": 13, "key": "k"}))).swarm()
    async with Client(shop([])) as client, swarm:
        (await mcp_tools(client))["refund"].add_as_commit_action(
            swarm, agent="payments", errors_are_clean=clean
        )
        assert statuses(await swarm.session("c").complete("go")) == [status]


async def test_an_argument_that_the_server_would_ignore_is_refused():
    refunds, calls = (
        [],
        [ToolCall("refund", {"amount": 5, "dry_run": True}), ToolCall("refund", {"amount": 9})],
    )
    swarm = Bot(":memory:", script(calls)).swarm()
    async with Client(shop(refunds)) as client, swarm:
        (await mcp_tools(client))["refund"].add_as_commit_action(
            swarm, agent="payments", key_argument="key", validate_params=lambda params, ctx: "too much"
        )
        unknown, refused = (await swarm.session("c").complete("go")).actions
    assert "dry_run: there is no such argument" in unknown.output
    assert (refused.output, refunds) == ("too much", [])


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "shop://a", **fields}}


@pytest.mark.parametrize(
    ("content", "data", "seen"),
    [
        ([resource(text="3 left")], None, "[resource shop://a]\n3 left"),
        ([resource(blob="MyBsZWZ0", mimeType="text/csv")], None, "[resource shop://a]\n3 left"),
        ([resource(blob="MyBsZWZ0", mimeType="image/png")], None, "[resource shop://a: binary data]"),
        ([{"type": "resource_link", "uri": "shop://a", "name": "stock"}], None, "[link to stock: shop://a]"),
        ([text("Found one.")], {"left": 3}, 'Found one.\n{"left":3}'),
        ([], {"left": 3}, '{"left":3}'),
        ([text('{ "left": 3 }')], {"left": 3}, '{ "left": 3 }'),
        ([text("1"), text("2")], {"result": [1, 2]}, "1\n2"),
    ],
)
async def test_the_model_sees_a_results_data_once(content, data, seen):
    server, bot = MCPServer("shop"), Bot(":memory:", script(ToolCall("stock")))

    @server.tool()
    def stock() -> CallToolResult:
        return CallToolResult.model_validate({"content": content, "structuredContent": data})

    async with Client(server) as client, bot.swarm() as swarm:
        (await mcp_tools(client))["stock"].add_as_fetch_info(swarm, agent="payments")
        await swarm.session("c").complete("go")
    assert outputs(bot.requests[-1]) == [seen]
