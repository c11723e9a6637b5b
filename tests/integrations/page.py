"""Runs the lines of docs/frameworks.md, in a process that may be killed."""

import os
import re
import signal
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

PAGE = Path(__file__).parents[2] / "docs/frameworks.md"


def blocks(title):
    section = PAGE.read_text().split(f"\n## {title}\n")[1].split("\n## ")[0]
    return re.findall(r"^```py(?:thon)?\n(.*?)^```", section, re.M | re.S)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def run(folder, env, lines, dies_at=None, answers=()):
    """What the lines print goes in the file `out`, and what their bank refunds in `refunds`."""
    os.chdir(folder)
    os.environ.update(env)
    if dies_at == "signing":
        from remit.chains.evm import EvmKey

        EvmKey.sign = die

    def refund(order, amount):
        with open("refunds", "a") as refunds:
            refunds.write(order)
        return die() if dies_at == "bank" else "refunded"

    answers = iter(answers)
    names = {"input": lambda _: next(answers), "bank": SimpleNamespace(refund=refund), "__name__": "page"}
    with open("out", "w") as out, redirect_stdout(out):
        exec("\n".join(lines), names)
    names["desk"].close()
