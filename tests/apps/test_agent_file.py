import pytest
from typer.testing import CliRunner

from remit import Client
from remit.apps.cli import app
from remit.protocol import ReasoningIntent
from tests.hub.support import HubProcess

AGENT = """
from remit import Agent
agent = Agent(name="theirs", capabilities=["TEXT"])
agent.on("intent-quote", lambda intent: None)
agent.on("execute", lambda job: job.text(""))
"""


def test_an_agent_from_a_file_takes_its_name_and_keeps_one_identity(bare, tmp_path):
    (file := tmp_path / "mine.py").write_text(AGENT)
    with HubProcess(":memory:") as hub:
        starts = []
        for _ in range(2):
            with bare.running("agent", file, "--name", "mine", "--hub", hub.url) as started:
                starts.append(started)
    assert starts[0] == starts[1] and starts[0]["name"] == "mine"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["mine.py", "--fee", "0.3"], "--fee"),
        (["mine.py", "--chain", "base"], "--chain"),
        (["mine.py", "http://127.0.0.1:1"], "URL"),
        (["text", "--capability", "MAIL"], "--capability"),
        (["a2a"], "URL"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(words, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(AGENT)
    result = CliRunner().invoke(app, ["agent", *words, "--home", str(tmp_path), "--json"])
    assert result.exit_code == 2 and complaint in result.stdout


async def test_the_rule_planner_runs_with_no_settings(bare):
    with HubProcess(":memory:") as hub, bare.running("agent", "planner", "--hub", hub.url):
        async with Client(hub.url) as client:
            delivery = await client.submit(ReasoningIntent.of("pay bob 5 USDC"))
    assert '"to":"bob"' in delivery.response.content
