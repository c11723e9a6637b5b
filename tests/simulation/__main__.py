"""python -m tests.simulation --seeds 5000 plays many seeds, and --seed 17 tells the story of one."""

import argparse
import logging
import sys
import time
from collections import Counter

from tests.simulation.bundles.play import BundlePlay
from tests.simulation.seeds import BridgePlay, Play, simulate

FAMILIES = {play.family: play for play in (Play, BridgePlay, BundlePlay)}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many seeds to play")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--seed", type=int, help="play this seed alone, and print its story")
    parser.add_argument("--family", choices=FAMILIES, default=Play.family, help="what the seeds ask for")
    options = parser.parse_args()
    replay = options.seed is not None
    seeds = [options.seed] if replay else range(options.first, options.first + options.seeds)
    failed, reached = [], Counter()

    def note(report):
        reached.update(report.reached)
        if report.breaches:
            failed.append(report.seed)
        if report.breaches or replay:
            print(report, end="\n\n", flush=True)

    logging.disable(logging.WARNING)
    began_s = time.process_time()
    simulate(seeds, note, FAMILIES[options.family])
    print("Seeds that reached each:", ", ".join(f"{name} {n}" for name, n in sorted(reached.items())))
    print(
        f"{len(seeds)} seeds in {time.process_time() - began_s:.0f} s of CPU; {len(failed)} failed", *failed
    )
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
