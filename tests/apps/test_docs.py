"""The manual is true: its Python runs, its TOML is read, its links lead somewhere, its lists are whole."""

import ast
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.request import urlopen

import pytest
from typer.main import get_command

from remit import Policy
from remit.apps.cli import app
from remit.protocol import NO_FAULT_CODES
from remit.wallet import RefusalCode

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
RUNNER = """
import ast, asyncio, inspect, sys, types
page = sys.modules["page"] = types.ModuleType("page")
code = compile(open("test_page.py").read(), "test_page.py", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if inspect.iscoroutine(result := eval(code, vars(page))):
    asyncio.run(result)
if tests := [value for name, value in vars(page).items() if name.startswith("test_")]:
    from remit.devnet import Playground
    for number, test in enumerate(tests):
        with Playground(f"devnet-{number}") as playground:
            test(playground)
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_a_pages_python_runs(dev, page, tmp_path):
    (tmp_path / "test_page.py").write_text("\n".join(blocks(page, "python")))
    env = dev.env | {"REMIT_HUB": dev.facts["hub"], "SHOP": dev.facts["shop"]}
    done = subprocess.run(
        [sys.executable, "-c", RUNNER], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_guides_agent_is_short_and_wins(dev, tmp_path):
    source = blocks(ROOT / "docs/selling.md", "py")[0]
    assert len([line for line in source.splitlines() if line]) <= 15
    (tmp_path / "shouter.py").write_text(source)
    with dev.running("agent", tmp_path / "shouter.py", "--pay-to", "0x" + "33" * 20):
        assert dev("ask", "hello").stdout == "HELLO\n"


def test_the_example_policy_is_valid():
    (text,) = blocks(ROOT / "docs/wallet.md", "toml")
    assert Policy(**tomllib.loads(text)["policy"]).limits["USDC"].per_day == 500


def test_links_and_paths_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / (target or page.name)
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
    for path in re.findall(r"`(\w+/\w+\.py)`", (ROOT / "docs/architecture.md").read_text()):
        assert (ROOT / "src/remit" / path).exists()


def test_every_error_code_is_documented():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    codes = {*RefusalCode, *NO_FAULT_CODES, *re.findall(r'\bcode ?= ?"(\w+)"', source)}
    listed = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("errors", "protocol"))
    assert sorted(code for code in codes if f"`{code}`" not in listed) == []


def test_every_command_and_flag_is_documented():
    def commands(group, *path):
        for name in group.list_commands(None):
            command = group.get_command(None, name)
            if hasattr(command, "list_commands"):
                yield from commands(command, *path, name)
            else:
                yield " ".join((*path, name)), command

    found = dict(commands(get_command(app)))
    index = (ROOT / "docs/cli.md").read_text()
    assert "grant add" in found and [name for name in found if f"`{name}" not in index] == []
    flags = {flag for c in found.values() for p in c.params for flag in p.opts if flag.startswith("--")}
    assert flags - set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in PAGES))) == set()


def test_every_public_name_is_in_the_index():
    sections = re.split(r"^(?=## )", (ROOT / "docs/api.md").read_text(), flags=re.M)
    entries = [(section.partition("\n")[0], row) for section in sections for row in section.splitlines()]
    missing = []
    for path in (ROOT / "src/remit").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
        if exported := re.search(r"^__all__ = (\[.*?\])", path.read_text(), re.M | re.S):
            rows = [row for title, row in entries if module == "remit" or f"`{module}`" in title + row]
            listed = re.findall(r"`(\w+)[`(]", "".join(rows))
            missing += [f"{module}.{name}" for name in ast.literal_eval(exported[1]) if name not in listed]
    assert missing == []


def test_every_route_is_documented(dev):
    manual = "".join(page.read_text() for page in PAGES)
    listed = set(re.findall(r"`(?:[A-Z]+ )?(/[\w./{}-]*)", manual))
    (kinds,) = re.findall(r"`POST /v1/requests/\{kind\}`(.*)", manual)
    listed |= {f"/v1/requests/{kind}" for kind in re.findall(r"`(\w+)`", kinds)}
    for server in (dev.facts["hub"], dev.facts["console"].partition("/#")[0]):
        with urlopen(f"{server}/openapi.json") as reply:
            assert json.load(reply)["paths"].keys() - listed == set()
