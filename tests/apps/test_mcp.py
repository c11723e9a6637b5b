"""`remit mcp`, driven by the MCP SDK's own client."""

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.apps.conftest import REMIT

FRIEND = "0x" + "11" * 20
SWAP = {"amount": "50", "sell": "usdc", "buy": "weth", "key": "rebalance-1"}


def stdio(remit):
    return Client(StdioServerParameters(command=REMIT, args=["mcp", "--home", str(remit.home)]))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def test_a_swap_repeated_with_its_key_happens_once(remit_devnet, remit):
    async with stdio(remit) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == {
            "balances",
            "quote",
            "ask",
            "swap",
            "send",
            "bridge",
            "pay",
            "plan",
            "send_batch",
            "do",
            "status",
            "retry",
        }
        assert len((await call(client, "quote", amount="50", sell="USDC", buy="WETH"))["quotes"]) == 2
        results = [await call(client, "swap", **SWAP) for _ in range(2)]
    async with stdio(remit) as restarted:
        results += [await call(restarted, "swap", **SWAP), await call(restarted, "status", key=SWAP["key"])]
        assert "99950 USDC" in (await call(restarted, "ask", question="My USDC?"))["answer"]
        conflict = await restarted.call_tool("swap", SWAP | {"amount": "51"})
        assert conflict.is_error and "key_conflict" in conflict.content[0].text
        assert (await call(restarted, "swap", **SWAP | {"key": "loose", "slippage": "99"}))[
            "code"
        ] == "slippage_too_high"
    assert [result["status"] for result in results] == ["confirmed"] * 4
    assert remit_devnet.evm.balance(remit_devnet.evm_key.address, "USDC") == 99_950 * 10**6


async def test_over_http_a_send_waits_for_the_owner(remit_devnet, remit):
    with remit.running("mcp", "--http") as server:
        assert httpx2.post(server["url"], json={}, trust_env=False).status_code == 401
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {server['token']}"}, trust_env=False)
        async with http, Client(streamable_http_client(server["url"], http_client=http)) as client:
            waiting = await call(client, "send", amount="5", token="USDC", to=FRIEND, key="tip")
            assert (waiting["status"], remit_devnet.evm.balance(FRIEND, "USDC")) == ("waiting", 0)
            assert FRIEND in remit("pending").stdout
            remit("approve", waiting["requestId"])
            assert (await call(client, "status", key="tip"))["status"] == "confirmed"
            assert (await call(client, "balances"))["chains"][0]["tokens"][1]["balance"] == "99995"
