"""Import times, each in a new interpreter."""

import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.worker import expect, main, versions

STATEMENTS = {
    "remit": "from remit import Agent, Client, Swarm",
    "langgraph": "import langgraph.graph, langgraph.prebuilt",
}


@asynccontextmanager
async def workload(folder, library="remit"):
    """The import statement alone, and a whole process. library=remit|langgraph."""
    statement = STATEMENTS[library]

    def output(*command):
        return subprocess.check_output(command, cwd=folder, text=True)

    async def import_only():
        code = f"from time import perf_counter as now; began = now(); {statement}; print(now() - began)"
        return float(output(sys.executable, "-c", code))

    async def process():
        if library == "remit":
            expect("Usage" in output(Path(sys.executable).with_name("remit"), "--help"), True, "the help")
        else:
            output(sys.executable, "-c", statement)

    yield {"import": import_only, "process": process}, versions(library)


if __name__ == "__main__":
    main(workload)
