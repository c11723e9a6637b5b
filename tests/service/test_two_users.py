"""`remit serve` as one Unix user, and an agent's shell as another."""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import tomlkit

from remit.devnet import Playground
from tests.apps.conftest import REMIT, Cli
from tests.support.servers import free_port, missing, wait_until

BOB, STRANGER = "0x" + "11" * 20, "0x" + "22" * 20


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def net(stack):
    """A home that anyone may enter, so that only Remit's own file modes protect it."""
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    home.chmod(0o755)
    net = stack.enter_context(Playground(home))
    settings = tomllib.loads(net.config_path.read_text()) | {"contacts": {"bob": BOB}}
    settings["policy"]["recipients"] = ["bob"]
    net.config_path.write_text(tomlkit.dumps(settings))
    return net


def start(stack, *command, env):
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)
    stack.enter_context(child)
    stack.callback(child.kill)
    return child


def test_an_agents_shell_has_its_allowance_and_nothing_more(net, stack):
    if os.geteuid() != 0:
        missing("only root can act as another user")
    owner, port = Cli(net.home), free_port()

    def serve():
        child = start(stack, REMIT, "serve", "--port", str(port), "--json", env=owner.env)
        return child, json.loads(child.stdout.readline())

    def agent(*arguments, code=0):
        print(json.dumps(arguments), file=shell.stdin, flush=True)
        exit_code, value = json.loads(shell.stdout.readline())
        assert exit_code == code, value
        return value

    def paid(address):
        return net.evm.balance(address, "USDC") / 10**6

    service, facts = serve()
    token = owner.json("grant", "add", "claude", "--per-day", "USDC=20", "--expires", "7d")["token"]
    env = {"REMIT_URL": facts["url"], "REMIT_TOKEN": token, "HOME": "/nonexistent"}
    shell = start(stack, sys.executable, Path(__file__).with_name("agent_shell.py"), env=env)
    owner("send", "1", "USDC", STRANGER, "--key", "mine", "--unattended", code=4)

    assert [agent("send", "5", "USDC", "bob", "--key", "k")["status"] for _ in range(2)] == ["confirmed"] * 2
    secrets = [
        *(net.home / "devnet").glob("*.json"),
        net.home / "devnet/wallet.db",
        f"/proc/{service.pid}/environ",
    ]
    for path in secrets:
        read = subprocess.run(["cat", path], user="nobody", extra_groups=[], capture_output=True, text=True)
        assert (read.stdout, "Permission denied" in read.stderr) == ("", True), path

    waiting = agent("send", "2", "USDC", STRANGER, "--key", "w", "--yes", code=4)
    for owners in (
        ["approve", waiting["requestId"]],
        ["unfreeze"],
        ["grant", "add", "x", "--per-day", "USDC=9"],
    ):
        assert agent(*owners, code=3)["error"]["code"] == "forbidden"
    assert ([run["key"] for run in agent("history")], [run["key"] for run in agent("pending")]) == (
        ["w", "k"],
        ["w"],
    )
    assert agent("status", "mine", code=2)["error"]["code"] == "not_found"

    assert sorted(agent("rush", "4", "bob")) == ["confirmed"] * 3 + ["refused"] * 47
    assert (paid(BOB), paid(STRANGER)) == (17, 0)

    owner("freeze")
    service.kill()
    service.wait()
    serve()
    assert agent("send", "1", "USDC", "bob", code=3)["problem"]["code"] == "frozen"
    owner("unfreeze")
    owner("grant", "revoke", "claude")
    assert agent("send", "1", "USDC", "bob", code=3)["error"]["code"] == "unauthorized"
    assert (paid(BOB), [run["key"] for run in owner.json("pending")]) == (17, ["mine"])


async def test_a_service_that_was_killed_carries_on_what_was_signed_or_approved(net, stack):
    async with net.desk() as desk:
        net.evm.pause_mining()
        await desk.request("swap", {"amount": "50", "sell": "USDC", "buy": "WETH"}, key="swap", wait_s=0)
        waiting = await desk.request("send", {"amount": "2", "token": "USDC", "to": STRANGER})
        await desk.wallet.approve(waiting.request_id, by="owner")
    first = start(stack, REMIT, "serve", "--port", "0", "--json", env=Cli(net.home).env)
    first.stdout.readline()
    first.kill()
    net.evm.resume_mining()
    start(stack, REMIT, "serve", "--port", "0", "--json", env=Cli(net.home).env)
    wait_until(lambda: net.evm.balance(net.evm_key.address, "USDC") == 99_948 * 10**6, "both to be paid")
    assert net.evm.balance(STRANGER, "USDC") == 2 * 10**6
