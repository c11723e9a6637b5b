"""From samples to figures and verdicts, and from those to Markdown."""

import math
import os
import platform
import sqlite3
from statistics import median

from benchmarks.worker import figures

FIGURES = {"rate": "per_s", "speed": "median_ms", "time": "median_ms", "p99": "p99_ms"}
CONDITIONS = """\
Every store on disk is SQLite in WAL mode with `synchronous=FULL`. In a round the hub's store is on disk,
and the client's and the agents' are at their default, in memory, unless the row says otherwise.
Payments, turns and checks run on asyncio's own event loop, and rounds on uvloop, on both sides."""


def machine():
    return (
        f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )


def summarise(side, samples):
    """Medians over the repeats. One repeat is too short for a p99, so that is taken over them all."""
    samples = [each | {"took_s": [t / side.each for t in each["took_s"]] * side.each} for each in samples]
    repeats = [figures(sample) for sample in samples]
    whole = figures({"took_s": [t for sample in samples for t in sample["took_s"]], "wall_s": 1})
    return {
        "side": side.label,
        "at_once": side.at_once,
        "count": whole["count"],
        "per_s": median(repeat["per_s"] for repeat in repeats),
        "median_ms": median(repeat["median_ms"] for repeat in repeats),
        "p99_ms": whole["p99_ms"] if side.each == 1 else None,
        "cpu_ms": 1000 * sum(sample["cpu_s"] for sample in samples) / whole["count"],
        "repeats": repeats,
    }


def judge(row, summaries):
    figure, faster = FIGURES[row.measure], row.measure in ("rate", "speed")
    best = max if row.measure == "rate" else min
    ours, theirs = (
        summaries[row.remit],
        best((summaries[side] for side in row.others), key=lambda s: s[figure]),
    )

    def ratio(ours, theirs):
        return theirs[figure] / ours[figure] if row.measure == "speed" else ours[figure] / theirs[figure]

    overall, each = ratio(ours, theirs), list(map(ratio, ours["repeats"], theirs["repeats"]))
    return {
        "work": row.work,
        "unit": "per s" if row.measure == "rate" else "ms",
        "remit": ours[figure],
        "against": theirs["side"],
        "other": theirs[figure],
        "ratio": overall,
        "ratio_range": [min(each), max(each)],
        "bound": "at least" if faster else "at most",
        "target": row.target,
        "met": row.target and (overall >= row.target if faster else overall <= row.target),
    }


def distance(floor, summaries):
    steps = [
        {"step": side.label, "count": count, "each_ms": summaries[side]["median_ms"]}
        for side, count in floor.steps.items()
    ]
    floor_ms, remit_ms = sum(s["count"] * s["each_ms"] for s in steps), summaries[floor.remit]["median_ms"]
    return {
        "work": floor.work,
        "steps": steps,
        "floor_ms": floor_ms,
        "remit_ms": remit_ms,
        "ratio": remit_ms / floor_ms,
    }


def results_of(group, samples, facts):
    summaries = {side: summarise(side, samples[side]) for side in group.sides}
    results = {
        "rows": [judge(row, summaries) for row in group.rows],
        "sides": list(summaries.values()),
        "versions": {name: number for fact in facts.values() for name, number in fact["versions"].items()},
    }
    if group.floor:
        results["floor"] = distance(group.floor, summaries)
    counts = {name: count for fact in facts.values() for name, count in fact.get("counts", {}).items()}
    results["counts"] = [
        {"work": work, "count": counts[work], "target": most, "met": counts[work] <= most}
        for work, most in group.most.items()
    ]
    return results


def number(value):
    """Three significant digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def table(header, rows):
    lines = [header.split("|"), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def verdict(met):
    return {True: "met", False: "**missed**", None: ""}[met]


def result_lines(group):
    for row in group["rows"]:
        unit, meaning = row["unit"], "as fast" if row["bound"] == "at least" else "the time"
        ours, theirs = f"{number(row['remit'])} {unit}", f"{number(row['other'])} {unit}, {row['against']}"
        yield row["work"], ours, theirs, f"{number(row['ratio'])}x {meaning}"
    for count in group["counts"]:
        yield count["work"], count["count"], "", ""


def target_lines(group):
    for row in group["rows"]:
        spread = " to ".join(map(number, row["ratio_range"]))
        target = f"{row['bound']} {row['target']:.3g}" if row["target"] else ""
        yield row["work"], row["against"], number(row["ratio"]), spread, target, verdict(row["met"])
    for count in group["counts"]:
        yield count["work"], "", count["count"], "", f"at most {count['target']}", verdict(count["met"])


def floor_line(floor):
    steps = ", ".join(
        f"{s['count']} x {s['step']} ({number(1000 * s['each_ms'])} µs)" for s in floor["steps"]
    )
    times = (f"{number(floor[name])} ms" for name in ("floor_ms", "remit_ms"))
    return floor["work"], steps, *times, f"{number(floor['ratio'])}x"


def side_line(name, side):
    # Where only a part of an operation is timed, its rate and CPU time are those of something else.
    partly_timed = name in ("history", "imports")
    rate, cpu = ("" if partly_timed else number(side[figure]) for figure in ("per_s", "cpu_ms"))
    times = (
        number(side["median_ms"]),
        number(side["p99_ms"]) if side["p99_ms"] and side["count"] >= 100 else "",
    )
    return name, side["side"], side["at_once"], rate, *times, cpu, f"{side['count']:,}"


def markdown(results):
    groups = results["groups"]
    versions = {name: v for group in groups.values() for name, v in group["versions"].items()}
    listed = ", ".join(f"{name} {v}" for name, v in versions.items())
    floors = [group["floor"] for group in groups.values() if "floor" in group]
    sides = [
        side_line(name, side)
        for name, group in groups.items()
        for side in group["sides"]
        if not any(side["side"] == step["step"] for floor in floors for step in floor["steps"])
    ]
    parts = [
        f"`{results['command']}` on {results['machine']}. Load average at the start: {results['load']:.1f}.\n"
        f"Medians of {results['repeats']} repeats. Versions: {listed}.",
        table(
            "Work|Remit|Against|Ratio", [line for group in groups.values() for line in result_lines(group)]
        ),
        CONDITIONS,
        table(
            "Work|Against|Figure|Over the repeats|Target|Result",
            [line for group in groups.values() for line in target_lines(group)],
        ),
        floors and table("Work|Steps that it waits for|Floor|Remit|Ratio", map(floor_line, floors)),
        table("Group|Side|At once|Per second|Median, ms|p99, ms|CPU each, ms|Count", sides),
    ]
    return "\n\n".join(filter(None, parts))
