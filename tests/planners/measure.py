"""Measures the planners on the labelled requests. docs/testing.md has the method and the figures.

python -m tests.planners.measure [--model NAME --base-url URL --replies FILE]
"""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path

from remit.agents.planners import plan_by_model, plan_by_rules
from remit.agents.planners.prompt import SCHEMA
from remit.chat import OpenAIModel, Reply
from remit.support.text import digest
from tests.planners.labelled import CONTEXT, SETS, cases, judge

VERDICTS = ("right", "declined", "wrong")


class Recorded:
    """A model whose replies are kept in a file, so that a slow run can be stopped and taken up again."""

    def __init__(self, model, path, parallel):
        self._model, self._path = model.with_schema(SCHEMA), path
        self._replies = json.loads(path.read_text()) if path and path.exists() else {}
        self._slots, self.calls = asyncio.Semaphore(parallel), 0

    async def reply(self, messages, tools):
        self.calls += 1
        key = digest(self._model.name, json.dumps([SCHEMA, *(message.content for message in messages)]))
        if key not in self._replies:
            async with self._slots:
                self._replies[key] = (await self._model.reply(messages, tools)).text
            if self._path:
                self._path.write_text(json.dumps(self._replies, indent=0))
        return Reply(text=self._replies[key])


async def measure(chosen, model, verbose):
    """For each planner, how many requests of each kind got each verdict."""
    counts = {}

    async def ask(case):
        answers = {"rules": plan_by_rules(case.words, CONTEXT)}
        if model:
            answers["model"] = await plan_by_model(model, case.words, CONTEXT)
            answers["rules, then model"] = answers["model" if "declined" in answers["rules"] else "rules"]
        for planner, answer in answers.items():
            verdict = judge(case.label, answer)
            counts.setdefault(planner, Counter()).update([(case.kind, verdict), ("all", verdict)])
            if verbose or verdict == "wrong":
                print(f"{planner}: {verdict}: {case.words!r}: {json.dumps(answer)}", flush=True)

    await asyncio.gather(*map(ask, chosen))
    return counts


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="held_out")
    parser.add_argument("--model", help="also measure the model-backed planner, with this model")
    parser.add_argument("--base-url", help="a server that speaks OpenAI's API, such as llama.cpp's")
    parser.add_argument("--replies", type=Path, help="a file that keeps the model's replies between runs")
    parser.add_argument("--parallel", type=int, default=1, help="how many requests the server gets at once")
    parser.add_argument("--verbose", action="store_true", help="show every answer, not only the wrong ones")
    args = parser.parse_args()
    options = {"temperature": 0, "max_tokens": 300}
    server = args.model and OpenAIModel(args.model, base_url=args.base_url, timeout_s=3600, options=options)
    chosen, model = cases(args.set), server and Recorded(server, args.replies, args.parallel)
    counts = await measure(chosen, model, args.verbose)
    print(f"\n{' / '.join(VERDICTS):>36}\n{'':16}" + "".join(f"{planner:>20}" for planner in counts))
    for kind in [*dict.fromkeys(case.kind for case in chosen), "all"]:
        cells = (" / ".join(str(each[kind, verdict]) for verdict in VERDICTS) for each in counts.values())
        print(f"{kind:16}" + "".join(f"{cell:>20}" for cell in cells))
    if server:
        print(f"The model was asked about {model.calls} of {len(chosen)} requests.")
        await server.close()


if __name__ == "__main__":
    asyncio.run(main())
