"""Runs `remit` commands as the user nobody: one JSON list of arguments a line, and their results likewise.

Python may be installed where that user cannot read it, so Remit is loaded before the user is changed.
"""

import asyncio
import encodings.idna  # noqa: F401
import importlib
import json
import os
import pkgutil
import pwd
import sys

from typer.testing import CliRunner

import remit.actions
import remit.apps.cli
from remit import Desk


async def fifty_at_once(amount, to):
    async with Desk.connect(os.environ["REMIT_URL"], os.environ["REMIT_TOKEN"]) as desk:
        asked = {"amount": amount, "token": "USDC", "to": to}
        runs = await asyncio.gather(*(desk.request("send", asked, key=f"rush-{n}") for n in range(50)))
    return [run.status for run in runs]


if __name__ == "__main__":
    for package in (remit.actions, remit.apps.cli):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    for warming in (["balances"], ["history"], ["status", "nothing"], ["send", "0", "USDC", "x"]):
        CliRunner().invoke(remit.apps.cli.app, warming)
    nobody = pwd.getpwnam("nobody")
    os.setgroups([])
    os.setgid(nobody.pw_gid)
    os.setuid(nobody.pw_uid)
    for command, *arguments in map(json.loads, sys.stdin):
        if command == "rush":
            print(json.dumps([0, asyncio.run(fifty_at_once(*arguments))]), flush=True)
        else:
            done = CliRunner().invoke(
                remit.apps.cli.app, [command, *arguments, "--json"], catch_exceptions=False
            )
            print(json.dumps([done.exit_code, json.loads(done.stdout)]), flush=True)
