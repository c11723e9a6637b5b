from pathlib import Path

from remit.protocol import TextIntent
from tests.hub.support import Process, agent_for, market, until
from tests.support.servers import missing, program

EXAMPLE = Path(__file__).parents[2] / "examples" / "node-agent"


async def test_an_agent_in_another_language_wins_and_answers():
    if not (EXAMPLE / "node_modules").exists():
        missing(f"run `npm install` in {EXAMPLE}")
    async with market(agent_for("python", "0.1")) as (hub, client):

        async def both_connected():
            return len(await client.agents()) == 2

        with Process(program("node"), EXAMPLE / "agent.js", hub.url.replace("http", "ws")):
            await until(both_connected)
            assert (
                await client.submit(TextIntent.of("grüß dich", history=["x"]))
            ).response.content == "GRÜSS DICH"
