"""Tools of a real MCP server, through the SDK's own client."""

import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.server import MCPServer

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
