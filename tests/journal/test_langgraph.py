import signal
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("guard", "recovery", "payments"),
    [("plain", "resume", 2), ("journal", "resume", 1), ("journal", "resend", 1)],
)
def test_the_journal_takes_a_killed_langgraph_tool_from_two_payments_to_one(
    tmp_path, guard, recovery, payments
):
    app = [sys.executable, Path(__file__).with_name("langgraph_app.py"), tmp_path, guard]
    assert subprocess.run([*app, "first"]).returncode == -signal.SIGKILL
    answer = subprocess.check_output([*app, recovery], text=True)
    assert len((tmp_path / "payments").read_text().split()) == payments
    assert ("may have taken effect" in answer) == (guard == "journal")
