"""Runs `remit` in a process that is forked with the libraries loaded, since loading is most of a command."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

_LOADED = (
    *("typer", "rich.console", "rich.table", "remit.actions.desk", "remit.wallet.config", "remit.hub.server"),
    *("remit.wallet.evm.driver", "remit.wallet.solana.driver", "remit.chains.evm.typed_data"),
)
_STREAMS = ("stdin", "stdout", "stderr")
_own = threading.local()


def run_remit(arguments, typed, env):
    """Like `subprocess.run` with text and captured output. Each thread has a parent process of its own."""
    parent = getattr(_own, "parent", None) or subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    _own.parent = None  # One that is interrupted in a command is not used again.
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in _STREAMS)
        stdin.write_text(typed)
        print(json.dumps([arguments, env, os.getcwd(), folder]), file=parent.stdin, flush=True)
        code, _own.parent = int(parent.stdout.readline()), parent
        return subprocess.CompletedProcess(arguments, code, stdout.read_text(), stderr.read_text())


def _serve():
    for name in _LOADED:
        import_module(name)
    gc.freeze()
    with os.fdopen(os.dup(0)) as requests:
        for line in requests:
            if (child := os.fork()) == 0:
                return json.loads(line)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


if __name__ == "__main__":
    sys.argv[1:], env, directory, folder = _serve()
    sys.argv[0] = "remit"
    os.environ.clear()
    os.environ.update(env)
    os.chdir(directory)
    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT), number)
    import_module("remit.apps.cli").main()
