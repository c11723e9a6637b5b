"""A bridge on the devnet, through each door."""

import pytest
from mcp import Client as McpClient

from remit import ChatAgent, Desk, FunctionModel, RemitError, Swarm, ToolCall
from remit.actions import add_wallet_actions
from remit.apps.mcp import mcp_server
from remit.apps.service import open_service
from remit.devnet import Playground
from tests.apps.conftest import Cli

FIFTY = {"amount": "50", "token": "USDC", "from": "evm", "to": "rollup"}


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("net")) as playground:
        yield playground


@pytest.fixture
def arrived(net):
    before = net.rollup.balance(net.evm_key.address, "USDC")
    return lambda: net.rollup.balance(net.evm_key.address, "USDC") - before


def test_the_command_bridges_once_and_yes_approves_no_fee_that_only_an_agent_named(net, arrived):
    remit, bridge = Cli(net.home), ("bridge", "50", "usdc", "--from", "EVM", "--to", "rollup", "--yes")
    refused = remit.json(*bridge, "--key", "cli", code=3, REMIT_HOME=str(uncapped(net)))
    assert refused["problem"]["code"] == "bridge_fee_not_covered"
    run = remit.json(*bridge, "--key", "cli", "--min-out", "49.9", REMIT_HOME=str(uncapped(net)))
    assert (run["status"], run["receipt"]["received"], arrived()) == ("confirmed", "49950000", 49_950_000)


def uncapped(net):
    (home := net.home / "uncapped").mkdir(exist_ok=True)
    text = net.config_path.read_text().replace("max_bridge_fee = 1\n", "").replace('"devnet/', '"../devnet/')
    (home / "remit.toml").write_text(text)
    return home


async def test_what_cannot_be_bridged_says_why(net):
    async with net.desk() as desk:
        for changes, why in [
            ({"to": "evm"}, "to: is the same as the source chain"),
            ({"to": "solana"}, "to: should be an EVM chain"),
            ({"from": "solana"}, "from: should be an EVM chain"),
            ({"to": "base"}, "no chain is called base"),
            ({"to": None}, "to: "),
            ({"amount": "0"}, "amount: must be more than zero"),
            ({"min_out": "49,9"}, "min_out: "),
        ]:
            with pytest.raises(RemitError, match=why):
                await desk.request("bridge", FIFTY | changes)
        assert (await desk.request("bridge", FIFTY | {"min_out": "49.99"})).problem.code == "no_quotes"


async def test_an_unfilled_bridge_tells_its_owner_and_then_the_coin_goes_both_ways(tmp_path):
    with Playground(tmp_path) as net:
        async with net.desk() as desk:
            net.relayer.pause()
            run = await desk.request("bridge", FIFTY, key="late", wait_s=0)
            while not run.receipt.awaits_fill:
                run = await desk.resume("late", wait_s=0)
            net.rollup.advance_time(3601)
            run = await desk.request("bridge", FIFTY, key="late")
            assert (run.status, run.can_retry) == ("refund_due", False)
            assert run.outcome.startswith("Refund due: nobody filled deposit 0 on rollup")
            assert [each.key for each in await desk.history(status="refund_due")] == ["late"]
            notices = [each async for each in desk.notices(after=0, follow=False)]
            assert [(each.type, each.status) for each in notices] == [("payment.failed", "refund_due")]

            net.evm.advance_time(3601)
            net.relayer.resume()
            for token, to in (("WETH", "rollup"), ("ETH", "evm")):
                run = await desk.request("bridge", {"amount": "1", "token": token, "to": to})
                assert run.outcome == f"Confirmed: bridged 1 {token}, and 0.999 ETH arrived on {to}."


async def test_a_grant_bridges_only_if_it_allows_that(net, arrived):
    async with net.desk() as desk, open_service(desk, mcp=False) as service:
        for name, allow, code in (("sender", ["send"], "not_granted"), ("mover", ["bridge"], None)):
            _, token = await desk.wallet.control.add_grant(
                name, per_day={"USDC": "60"}, allow=allow, by="ann"
            )
            async with Desk.connect(service.url, token) as remote:
                run = await remote.request("bridge", FIFTY, key="k")
                assert (run.problem and run.problem.code) == code
        async with Desk.connect(service.url, token) as remote:
            assert (
                (await remote.request("bridge", FIFTY, key="k")).receipt.received == arrived() == 49_950_000
            )
            assert (await remote.request("bridge", FIFTY, key="more")).problem.code == "over_grant_limit"


async def test_a_remote_plan_is_judged_by_the_owners_bridges(net):
    async with net.desk() as desk, open_service(desk, mcp=False) as service:
        _, token = await desk.wallet.control.add_grant("planning", per_day={"USDC": "60"}, by="ann")
        async with Desk.connect(service.url, token) as remote:
            run = await remote.do([{"do": "bridge", **FIFTY}], confirm="later")
            assert (run.status, run.steps[0].kind) == ("waiting", "bridge")
            run = await remote.do([{"do": "bridge", **FIFTY, "bridge": "raft"}])
    assert (run.status, run.problem.code, run.problem.message[:7]) == ("refused", "no_bridge", "step 1:")


async def test_mcp_bridges_once_for_a_key(net, arrived):
    async with net.desk() as desk, McpClient(mcp_server(desk)) as client:
        for _ in range(2):
            assert (await client.call_tool("bridge", FIFTY | {"key": "k"})).structured_content[
                "status"
            ] == "confirmed"
        assert (
            "key_conflict"
            in (await client.call_tool("bridge", FIFTY | {"key": "k", "token": "WETH"})).content[0].text
        )
    assert arrived() == 49_950_000


async def test_a_model_that_repeats_itself_in_other_words_bridges_once(net, arrived):
    calls = [FIFTY, {"amount": "50.0", "token": "usdc", "to": "Rollup"}]

    def model(*_):
        return ToolCall("bridge", calls.pop()) if calls else "Done."

    swarm = Swarm([ChatAgent(name="clerk", model=FunctionModel(model))], store=":memory:")
    async with net.desk() as desk:
        add_wallet_actions(swarm, desk, agent="clerk")
        async with swarm:
            await swarm.session("ann").complete("Move 50 USDC to the rollup.")
    assert (calls, arrived()) == ([], 49_950_000)
