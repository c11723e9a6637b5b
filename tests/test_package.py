"""What a user installs, and what importing it costs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_base_install_runs_the_demo_outside_the_checkout(source, tmp_path):
    uv, python = program("uv", Path(sys.executable).with_name("uv")), tmp_path / "env/bin/python"

    def run(*command):
        env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        run(uv, "build", "--quiet", "--out-dir", "dist", ROOT)
        (package,) = tmp_path.glob("dist/*.whl")
    else:
        package = f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else missing("this is no git checkout")
    run(uv, "venv", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--python", python, "--constraint", ROOT / "constraints.txt", package)
    runs = json.loads(run(python.with_name("remit"), "demo", "--json"))["runs"]
    assert [each["status"] for each in runs] == ["answered", "refused", "confirmed", "confirmed", "confirmed"]
    (installed,) = tmp_path.glob("env/lib/*/site-packages/remit")
    assert (installed / "py.typed").exists()
    assert (installed / "apps/console/static/main.js").exists()
