"""`fetch`, `do` and `send_batch`, which a desk in this process and a remote one both have."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Unpack

from remit.actions.runs import Run
from remit.actions.steps import plan_intent
from remit.actions.typed import pay_intent
from remit.protocol import Intent

if TYPE_CHECKING:
    from remit.actions.batches import Rows
    from remit.actions.desk import RunOptions


class Shorthands(ABC):
    wallet: Any

    @abstractmethod
    async def run(
        self, intent: Intent, *, memo: str | None = None, **options: "Unpack[RunOptions]"
    ) -> Run: ...

    async def fetch(
        self,
        url: str,
        *,
        max: str | Decimal,
        token: str | None = None,
        chain: str | None = None,
        method: str | None = None,
        data: str | bytes | None = None,
        headers: Mapping[str, str] | None = None,
        memo: str | None = None,
        **options: "Unpack[RunOptions]",
    ) -> Run:
        """Fetch a URL, and pay at most `max` by x402 if its seller asks. The run's `body` is the answer.

        A key pays once, and keeps the answer. Pass `from_owner=False` for a URL that a model has chosen.
        """
        intent = pay_intent(
            self.wallet, url, max, token=token, chain=chain, data=data, method=method, headers=headers
        )
        options.setdefault("from_owner", True)
        return await self.run(intent, memo=memo, **options)

    async def do(
        self,
        plan: str | Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        memo: str | None = None,
        **options: "Unpack[RunOptions]",
    ) -> Run:
        """Carry out a plan, in words or as steps: `[{"do": "swap", "amount": "100", ...}, ...]`.

        It has one preview and one approval. A plan from words always needs a person.
        """
        return await self.run(plan_intent(self.wallet, plan), memo=memo, **options)

    async def send_batch(
        self,
        /,
        rows: "Rows",
        *,
        key: str,
        chain: str | None = None,
        memo: str | None = None,
        **options: Any,
    ) -> Run:
        """Pay every row once under this key, however often it is called, and in whatever order the rows are.

        It raises BadRows before anything is paid. `chain` is for the rows that name none.
        """
        from remit.actions.batches import batch_intent  # It loads the readers of spreadsheets.

        return await self.run(batch_intent(self.wallet, rows, chain=chain), key=key, memo=memo, **options)
