"""Real programs that the tests start for themselves, on loopback."""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from uuid import uuid4

import psutil
import psycopg
import pytest


def missing(reason):
    """Skip for want of a program. CI installs them all, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name, *more_places):
    """The path of a program: at one of these glob patterns, or on PATH."""
    found = [path for pattern in more_places for path in sorted(glob.glob(str(pattern)), reverse=True)]
    return (found[0] if found else shutil.which(name)) or missing(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, what, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


class Postgres:
    """A throwaway PostgreSQL server that can be killed and started again."""

    def __enter__(self):
        self.bin = Path(program("initdb", "/usr/lib/postgresql/*/bin/initdb")).resolve().parent
        self.port = free_port()
        self.folder = tempfile.mkdtemp(prefix="remit-postgres-")
        self.options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            self.options["user"] = "postgres"
            shutil.chown(self.folder, "postgres")
        command = [self.bin / "initdb", "-D", "data", "-U", "remit", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(command, check=True, **self.options)
        self.start()
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, name):
        return f"postgresql://remit@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        command = [self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command += ["-c", "fsync=off"]  # Tests kill processes, which loses nothing that the kernel holds.
        self.process = subprocess.Popen(command, **self.options)

        def ready():
            if self.process.poll() is not None:  # A killed server's last workers were still attached.
                self.process = subprocess.Popen(command, **self.options)
            try:
                psycopg.connect(self.url("postgres")).close()
            except psycopg.OperationalError:
                return False
            return True

        wait_until(ready, "PostgreSQL")

    def kill(self):
        workers = psutil.Process(self.process.pid).children()
        self.process.kill()
        self.process.wait()
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()


def certificate(folder):
    """A self-signed certificate for 127.0.0.1, and its key."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=test",
        "-out",
        cert,
        "-keyout",
        key,
    ]
    subprocess.run([program("openssl"), *request, "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    return cert, key
