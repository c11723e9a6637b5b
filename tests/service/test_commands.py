"""Commands by a grant, when the service goes away or the command does."""

import asyncio
import os
import signal
import sys
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest

from remit import ConfigError, Desk
from remit.actions import send_intent
from remit.apps.service import Address, open_service

IMPATIENT = "import remit.actions.connection as c, remit.apps.cli as cli; c._PATIENCE_S = 0; cli.main()"


async def start(url, token, *arguments):
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    environment = os.environ | {"REMIT_URL": url, "REMIT_TOKEN": token}
    line = (sys.executable, "-c", IMPATIENT, *map(str, arguments))
    return await asyncio.create_subprocess_exec(*line, env=environment, **pipes)


async def until_said(command, words):
    while words not in (line := (await command.stderr.readline()).decode()):
        assert line


@pytest.fixture
async def stoppable(owner):
    """A second service, and how to stop it. No block is mined."""
    owner.net.evm.pause_mining()
    async with AsyncExitStack() as stack:
        yield (await stack.enter_async_context(open_service(owner.desk, mcp=False))).url, stack.aclose


async def test_a_payment_is_followed_through_a_restart(owner, stoppable, monkeypatch):
    monkeypatch.setattr("remit.actions.connection._PATIENCE_S", 0)
    (url, stop), steps = stoppable, asyncio.Queue()
    async with Desk.connect(url, await owner.grant()) as agent:
        intent = send_intent(agent.wallet, "1", "USDC", "bob")
        sending = asyncio.create_task(agent.run(intent, wait_s=60, on_update=steps.put_nowait))
        while (await steps.get()).status != "pending":
            pass
        await stop()
        while not (await asyncio.wait_for(steps.get(), 20)).is_out_of_date:
            pass
        async with open_service(owner.desk, Address(port=urlsplit(url).port), mcp=False):
            owner.net.evm.resume_mining()
            assert ((await sending).status, owner.paid()) == ("confirmed", 1)


async def test_an_interrupted_command_gives_its_key_though_the_service_is_down(owner, stoppable):
    url, stop = stoppable
    command = await start(url, await owner.grant(), "send", "1", "USDC", "bob")
    await until_said(command, "Signed")
    await stop()
    await until_said(command, "does not answer")
    command.send_signal(signal.SIGINT)
    [run] = await owner.desk.pending()
    said = (await command.communicate())[1].decode()
    assert f"do not send it anew. Follow it: remit status {run.key.removeprefix('grant:agent:')}" in said


async def test_results_are_left_as_they_were_if_the_rows_cannot_be_fetched(owner, stoppable, tmp_path):
    (url, stop), token = stoppable, await owner.grant(network_fees={"ETH": "1"})
    (sheet := tmp_path / "pay.csv").write_text("to,amount,token\nbob,1,USDC\n")
    (results := tmp_path / "pay.k.results.csv").write_text("earlier results")
    command = await start(url, token, "send", "--csv", sheet, "--key", "k", "--wait", 4)
    await until_said(command, "Reserved the budget")
    await stop()
    said = (await command.communicate())[1].decode()
    assert command.returncode == 4 and "The results are not written" in said
    assert results.read_text() == "earlier results"


@pytest.mark.parametrize("typed", ["{url}/v1", "{url}/mcp", "{url}000", "http://127.0.0.1: {port}"])
async def test_a_mistyped_url_is_named_as_such(owner, typed):
    url = typed.format(url=owner.url.rstrip("/"), port=urlsplit(owner.url).port)
    with pytest.raises(ConfigError, match="the one that `remit serve` prints"):
        async with Desk.connect(url, await owner.grant()):
            pass
