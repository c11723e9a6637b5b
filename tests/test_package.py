"""What a user installs, and what importing it costs."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import remit
from tests.support.servers import missing, program

ROOT = Path(__file__).parents[1]
HEAVY = {
    "aiohttp",
    "anthropic",
    "eth",
    "eth_abi",
    "eth_account",
    "fastapi",
    "mcp",
    "openai",
    "psycopg",
    "rich",
    "solders",
    "uvicorn",
}


def loaded_by(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_every_public_name_is_there():
    assert all(getattr(remit, name).__name__ == name for name in remit.__all__)


def test_importing_loads_no_chain_or_model_library():
    assert not loaded_by("from remit import Agent, Client, Swarm") & HEAVY
    assert not loaded_by("import remit.apps.cli") & {*HEAVY, "pydantic"}


def run(folder, *command):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(folder, *arguments):
    return run(folder, program("uv", Path(sys.executable).with_name("uv")), *arguments)


def installed(folder, *lists):
    """The interpreter of a new environment, after a `pip install` of each list of arguments."""
    python = folder / "env/bin/python"
    uv(folder, "venv", "--python", sys.executable, "env")
    for each in lists:
        uv(folder, "pip", "install", "--python", python, "--constraint", ROOT / "constraints.txt", *each)
    return python


def test_a_base_install_of_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    uv(tmp_path, "build", "--quiet", "--out-dir", "dist", ROOT)
    python = installed(tmp_path, tmp_path.glob("dist/*.whl"))
    runs = json.loads(run(tmp_path, python.with_name("remit"), "demo", "--json"))["runs"]
    assert [each["status"] for each in runs] == ["answered", "refused", "confirmed", "confirmed", "confirmed"]
    (package,) = tmp_path.glob("env/lib/*/site-packages/remit")
    assert (package / "py.typed").exists()
    assert (package / "apps/console/static/main.js").exists()


TEXT_ROUND = """
import asyncio, sys
from remit import Agent, Client, Quote, TextIntent

agent = Agent(name="shouter", capabilities=["TEXT"], store="agent.db")
agent.on("intent-quote", lambda intent: Quote(intent_id=intent.id, agent_fee="0", dev_fee="0"))
agent.on("execute", lambda job: job.text(job.intent.data.raw_intent.upper()))

async def main(url):
    async with agent.connected(url), Client(url) as client:
        print((await client.submit(TextIntent.of("hello"))).response.content)

asyncio.run(main(sys.argv[1]))
"""


async def test_the_manuals_small_install_from_git_runs_an_agent_and_a_client(tmp_path):
    package = f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else missing("this is no git checkout")
    few = re.findall(r"^pip install (\w.*)", (ROOT / "docs/installing.md").read_text(), re.M)[0].split()
    python = installed(tmp_path, ["--no-deps", package], few)
    async with remit.Hub(drain_s=0) as hub:
        assert await asyncio.to_thread(run, tmp_path, python, "-c", TEXT_ROUND, hub.url) == "HELLO\n"
