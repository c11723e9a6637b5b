"""Retention erases what has ended, and no key is freed by it."""

import time
from contextlib import suppress
from pathlib import Path

import pytest

from remit.journal import ActionFailed, ApprovalNeeded, Journal, OutcomeUnknown
from remit.protocol import ConfigError


async def test_pruning_erases_what_has_ended_and_frees_no_key(store, monkeypatch):
    paid = []
    async with Journal(store) as journal:

        @journal.once(key=lambda invoice: invoice, needs_approval=lambda amount: amount > 100)
        async def pay(invoice: str, amount: int) -> str:
            if invoice == "lost":
                raise TimeoutError
            if invoice == "secret-refused":
                raise ActionFailed("secret-reason")
            paid.append(invoice)
            return "secret-receipt"

        for invoice, amount in (("secret-1", 1), ("secret-refused", 1), ("lost", 1), ("big", 500)):
            with suppress(ActionFailed, ApprovalNeeded, OutcomeUnknown):
                await pay(invoice, amount)
        await journal.approve((await journal.pending())[-1].id, by="ann")
        assert await journal.prune(older_than_s=3600) == 0
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 7200)
        assert [await journal.prune(older_than_s=3600) for _ in range(2)] == [2, 0]
        if "://" not in store:
            assert not [file for file in Path(store).parent.iterdir() if b"secret" in file.read_bytes()]

        assert [(entry.key, entry.status) for entry in await journal.pending()] == [
            ("lost", "unknown"),
            ("big", "approved"),
        ]
        assert await pay("secret-1", 1) == "(erased)"
        for amount in (2, 200):
            with pytest.raises(ActionFailed, match="other parameters"):
                await pay("secret-1", amount)
        await pay("big", 500)
        with pytest.raises(ConfigError, match="older_than_s"):
            await journal.prune(older_than_s=0)
    assert paid == ["secret-1", "big"]
