"""An agent that is paid, from the command line."""

import json

from typer.testing import CliRunner

from remit.apps.cli import app
from remit.chains.evm import EvmKey
from tests.apps.conftest import Cli
from tests.fees.support import address
from tests.support.servers import wait_until

AGENT = """
from remit import Agent, Quote
agent = Agent(name="poet", capabilities=["TEXT"])
agent.on("intent-quote", lambda intent: Quote(intent_id=intent.id, agent_fee="0.03", dev_fee="0.01"))
agent.on("execute", lambda job: job.text("a verse"))
"""


def test_an_agent_earns_and_its_owner_collects(remit_devnet, tmp_path):
    def remit(*words, code=0):
        env = {"REMIT_HOME": str(remit_devnet.home), "REMIT_KEY_PASSWORD": "pw"}
        done = CliRunner().invoke(app, [*map(str, words)], env=env)
        assert done.exit_code == code, done.output
        return done

    def sums(*options):
        rows = json.loads(remit("earnings", "--json", *options).stdout)
        return [(row["unit"], row["earned"], row["collected"], row["pending"], row["unpaid"]) for row in rows]

    (file := tmp_path / "poet.py").write_text(AGENT)
    (gas := EvmKey.generate()).save(tmp_path / "gas.json", "pw", weak=True)
    assert "Nothing has been earned" in remit("earnings").stdout
    assert "pay_to should be an Ethereum address" in remit("agent", file, "--pay-to", "bob", code=2).stderr
    with Cli(remit_devnet.home).running("agent", file, "--pay-to", payee := address()):
        assert "a verse" in remit("ask", "A poem, please").stdout
        wait_until(lambda: sums() == [("evm:USDC", "0.03", "0", "0.03", "0")], "the fee")

    assert "give --gas-key or --facilitator" in remit("earnings", "--collect", code=2).stderr
    assert "no store at" in remit("earnings", "--store", tmp_path / "none.db", code=2).stderr
    remit_devnet.evm.fund(gas.address, ETH="1")
    for _ in range(2):
        assert sums("--collect", "--gas-key", tmp_path / "gas.json") == [
            ("evm:USDC", "0.03", "0.03", "0", "0")
        ]
    assert remit_devnet.evm.balance(payee, "USDC") == 30_000
    assert payee in remit("earnings").stdout
