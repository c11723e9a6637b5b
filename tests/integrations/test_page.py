"""The manual's own lines, in each real framework: killed inside a payment and run again, they pay once."""

import json
import multiprocessing
import os
import signal
import sys
from itertools import product
from uuid import uuid4

import pytest

from tests.integrations import page
from tests.integrations.chats import send
from tests.support.servers import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")

MODULES = {
    "LangChain and LangGraph": "langchain",
    "OpenAI Agents SDK": "openai_agents",
    "pydantic-ai": "pydantic_ai",
}
LOADED_ONCE = [
    *(f"remit.integrations.{name}" for name in MODULES.values()),
    *("langchain.agents", "langchain_openai", "pydantic_ai.models.openai", "openai.resources", "pytest"),
    *("remit.chains.evm", "remit.chains.solana", "remit.actions.embedded"),
]
MOMENTS = ["after sending", "before signing", "after sending, by a grant"]
LOCAL, BY_GRANT, _ = page.blocks("A desk without `await`")


class Example:
    def __init__(self, title, folder, net):
        self.title, self.folder, self.env = title, folder, os.environ | {"REMIT_HOME": str(net.home)}
        self.desk = [LOCAL]
        start, self.approvals = page.blocks(title)
        self.lines = start.replace("ticket-7", uuid4().hex)  # The tests share a wallet.
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(LOADED_ONCE)

    def says(self, *steps):
        self.desk.append(f"text = {json.dumps(steps)!r}")

    def start(self, **options):
        arguments = (self.folder, self.env, [*self.desk, self.lines, self.approvals])
        child = self.context.Process(target=page.run, args=arguments, kwargs=options, daemon=True)
        child.start()
        return child

    def run(self, code=0, **options):
        (child := self.start(**options)).join(120)
        assert child.exitcode == code
        return (self.folder / "out").read_text()


@pytest.fixture
def example(request, tmp_path, net, model):
    return Example(request.param, tmp_path, net)


def kill_once_sent(child, net, desk):
    wait_until(lambda: any(run.kind == "send" and run.receipt for run in desk.pending()), "the payment")
    child.kill()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    net.evm.resume_mining()


def some(cases, *chosen):
    """Each case costs two processes, so the suite runs a few, and REMIT_FAULTS=1 runs them all."""
    return cases if os.environ.get("REMIT_FAULTS") else [cases[index] for index in chosen]


@pytest.mark.parametrize(
    ("example", "moment"), some([*product(MODULES, MOMENTS)], 0, 4, 8), indirect=["example"]
)
def test_a_run_that_is_killed_inside_a_payment_pays_once(example, moment, net, desk, grant, paid):
    example.says([["balances", {}]], [send("3")])
    if moment.endswith("grant"):
        example.desk.append(BY_GRANT)
        example.env |= dict(zip(["REMIT_URL", "REMIT_TOKEN"], grant, strict=True))
    if moment == "before signing":
        example.run(-signal.SIGKILL, dies_at="signing")
        desk.settle()
    else:
        net.evm.pause_mining()
        kill_once_sent(example.start(), net, desk)
    assert "Confirmed" in example.run() and paid() == 3


@pytest.mark.parametrize("example", some([*MODULES], 1), indirect=True)
def test_a_run_that_is_killed_after_its_approval_pays_once(example, net, desk, paid, stranger):
    example.says([send("3", stranger)])
    net.evm.pause_mining()
    kill_once_sent(example.start(answers=["yes"]), net, desk)
    assert "Confirmed" in example.run(answers=["yes"]) and paid(stranger) == 3


@pytest.mark.parametrize("example", MODULES, indirect=True)
def test_a_person_approves_one_payment_and_denies_another(example, desk, paid, stranger, monkeypatch, capsys):
    monkeypatch.chdir(example.folder)
    answers, text = iter(["yes", "no"]), json.dumps([[send("1", stranger)], [send("2", stranger)]])
    exec(example.lines + example.approvals, {"desk": desk, "text": text, "input": lambda _: next(answers)})
    assert capsys.readouterr().out.startswith("Confirmed") and paid(stranger) == 1
    assert "ann denied this" in desk.history(limit=1)[0].outcome


@pytest.mark.parametrize("example", some([*MODULES], 0), indirect=True)
def test_a_guarded_tool_that_is_killed_is_not_run_again(example):
    example.desk += [f"from remit.integrations.{MODULES[example.title]} import guarded_tool"]
    example.desk += page.blocks("A tool of your own")
    example.lines = example.lines.replace("wallet_tools(desk)", "[refund]")
    example.says([["refund", {"order": "A", "amount": 80}]])
    example.run(-signal.SIGKILL, dies_at="bank", answers=["yes"])
    assert example.run(answers=["yes"]).startswith("The outcome is unknown")
    assert (example.folder / "refunds").read_text() == "A"
