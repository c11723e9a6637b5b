import subprocess
import sys
from pathlib import Path


def test_the_example_hands_off_waits_for_approval_and_refunds_once():
    example = Path(__file__).parents[2] / "examples" / "refund_bot.py"
    lines = subprocess.check_output([sys.executable, example], text=True).splitlines()
    assert [line.strip() for line in lines if "[refund" in line] == [
        "[refund: needs_approval]",
        "[refund: done]",
        "[refund: done, replayed]",
    ]
    assert "refunds: Refunded 249.00." in lines and lines[-1] == "Refunds at the bank: 1"
