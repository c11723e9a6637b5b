"""What the runs of altered responses share."""

import argparse
from contextlib import asynccontextmanager


class Harm(AssertionError):
    """The chain shows that something which the wallet signed has hurt its owner."""


def count_and_seed():
    parser = argparse.ArgumentParser()
    parser.add_argument("count", type=int)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    return parser


@asynccontextmanager
async def reported(trial):
    """Close a trial's wallets and print its counts, however it ends."""
    try:
        yield trial
    finally:
        await trial.owner.close()
        for what, times in sorted(trial.counts.items()):
            print(f"{times:7} {what}")
