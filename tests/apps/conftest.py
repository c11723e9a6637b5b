import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.commands import run_remit

REMIT = str(Path(sys.executable).with_name("remit"))


class Cli:
    """The command, with a home of its own."""

    def __init__(self, home):
        self.home = home
        self.env = os.environ | {"REMIT_HOME": str(home)}

    def __call__(self, *args, typed="", code=0, **env):
        done = run_remit([*map(str, args)], typed, self.env | env)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    @contextmanager
    def running(self, *args, **env):
        """Start a command that stays, and yield the JSON that it prints when it is ready."""
        command = [REMIT, *map(str, args), "--json"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=self.env | env
        ) as child:
            try:
                line = child.stdout.readline()
                assert line and "error" not in json.loads(line), child.communicate()
                yield json.loads(line)
            finally:
                child.terminate()
            _, complaints = child.communicate()
            assert (child.returncode, "Traceback" in complaints) == (0, False), complaints


@pytest.fixture
def bare(tmp_path):
    return Cli(tmp_path / "home")


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    """`remit dev` in one process, and the command for other terminals."""
    remit = Cli(tmp_path_factory.mktemp("home"))
    with remit.running("dev") as remit.facts:
        yield remit


@pytest.fixture
def remit(remit_devnet):
    """The command on a devnet that the test can steer."""
    return Cli(remit_devnet.home)
