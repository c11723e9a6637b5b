"""The labelled requests, and how an answer is judged against its label.

A label is "no plan", or steps joined by "; ". A step is its kind, its size, the token that leaves, and what
is bought or where it goes; then options. A size is an amount, a share of the balance like "50%", or a
share of a step's result like "50%#1". A step starts on the default chain unless it has `chain=`.
"""

import shlex
import tomllib
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

CONTEXT = {
    "chains": [
        {"name": "evm", "tokens": ["ETH", "USDC", "WETH"]},
        {"name": "rollup", "tokens": ["ETH", "USDC", "WETH"]},
        {"name": "solana", "tokens": ["SOL", "USDC"]},
    ],
    "defaultChain": "evm",
}
SETS = ("development", "held_out")


class Case(NamedTuple):
    kind: str
    words: str
    label: str


def cases(name):
    kinds = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    return [Case(kind, words, label) for kind, each in kinds.items() for words, label in each.items()]


def judge(label, answer):
    """Whether the answer is "right" or "wrong", or "declined": it has no plan, and the label wants more."""
    if "steps" in answer:
        is_right = label != "no plan" and _meaning(_answered(answer["steps"])) == _meaning(steps_of(label))
        return "right" if is_right else "wrong"
    return "right" if label == "no plan" and "declined" not in answer else "declined"


def steps_of(label):
    for step in label.split("; "):
        do, size, token, target, *options = shlex.split(step)
        size, _, of = size.partition("#")
        fields = {"do": do, "size": size, "of": int(of or 0), "token": token, "target": target}
        yield fields | {"chain": "evm"} | dict(option.split("=", 1) for option in options)


def _answered(steps):
    """The steps with what they leave out filled in, as docs/planners.md says that a wallet does."""
    delivered = {}
    for number, step in enumerate(steps, 1):
        rest = dict(step)

        def take(*names, rest=rest):
            return next((rest.pop(name) for name in names if name in rest), None)

        of, buy = take("of") or 0, step.get("buy")
        source, arrived_on = delivered.get(of or number - 1, (None, None))
        token = take("sell", "token") or (source if of else "USDC")
        listing = (each["name"] for each in CONTEXT["chains"] if {token, buy or token} <= {*each["tokens"]})
        chain = take("chain", "from") or (arrived_on if token == source else next(listing, None))
        size, target = take("amount", "share", "max"), take("buy", "to", "url")
        if step["do"] in ("swap", "bridge"):
            delivered[number] = (buy, chain) if buy else (token, target)
        yield rest | {"size": size, "of": of, "token": token, "target": target, "chain": chain}


def _meaning(steps):
    """Numbers by their value, and the rest as the percentage that it is."""
    taken, result = Counter(), []
    for step in steps:
        size = f"{100 - taken[step['of']]}%" if step["size"] == "rest" else step["size"]
        number = Decimal(size.removesuffix("%"))
        taken[step["of"]] += number
        bounds = {name: Decimal(step[name]) for name in step.keys() & {"slippage", "min_out"}}
        result.append(step | bounds | {"size": (number, size.endswith("%"))})
    return result
