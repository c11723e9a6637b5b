"""Run Remit and its peers in turn, check every result, and print the ratios as Markdown."""

import argparse
import json
import os
import subprocess
import sys
import time

from benchmarks import driver, report
from benchmarks.plan import GROUPS
from benchmarks.worker import ROOT, WORK


def run(names, *, repeats, seconds):
    load = os.getloadavg()[0]
    for pins in {side.pins for name in names for side in GROUPS[name].sides}:
        driver.python_for(pins)
    if any(GROUPS[name].needs_anvil for name in names):
        driver.install_anvil()
    groups = {}
    for name in names:
        driver.note(f"Measuring {name}")
        samples, facts = driver.measure(GROUPS[name].sides, repeats=repeats, seconds=seconds)
        groups[name] = report.results_of(GROUPS[name], samples, facts)
    return {"machine": report.machine(), "load": load, "repeats": repeats, "groups": groups}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter samples, for a first look")
    parser.add_argument("--json", action="store_true", help="print JSON instead")
    options = parser.parse_args()
    if unknown := [name for name in options.groups if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}; choose from {', '.join(GROUPS)}")
    size = {"repeats": 2, "seconds": 0.3} if options.quick else {"repeats": 5, "seconds": 1}
    command = f'make bench ARGS="{" ".join(sys.argv[1:])}"' if sys.argv[1:] else "make bench"
    try:
        results = {"command": command} | run(options.groups or GROUPS, **size)
    except (driver.WorkloadFailed, subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"No results: {error}")

    texts = {"json": json.dumps(results, indent=1), "md": report.markdown(results)}
    stem = WORK / time.strftime("results-%Y%m%d-%H%M%S")
    for suffix, text in texts.items():
        stem.with_suffix(f".{suffix}").write_text(f"{text}\n", encoding="utf-8")
    print(texts["json" if options.json else "md"])
    driver.note(f"\nSaved as {stem.relative_to(ROOT)}.json and .md")


if __name__ == "__main__":
    main()
