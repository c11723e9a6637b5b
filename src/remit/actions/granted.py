"""A desk as the holder of a grant has it: its own requests only, under keys of its own, and no decisions."""

import re
import time
from collections.abc import AsyncIterator
from typing import Any, Unpack
from uuid import NAMESPACE_URL, uuid5

from remit.actions.balances import Holdings, holdings
from remit.actions.desk import Desk, Filters, RunOptions
from remit.actions.requests import SWAP, Values
from remit.actions.runs import OnUpdate, Run
from remit.protocol import ConfigError, Intent, RemitError
from remit.protocol.formats import printable
from remit.wallet import Reason, Refused, Verdict, permission
from remit.wallet.grants import key_within
from remit.wallet.notices.outbox import NoticePage
from remit.wallet.payments import Bid, Problem

_WITHOUT_FIGURES = {
    "over_transaction_limit": "it is over the owner's limit for one payment",
    "over_daily_limit": "it is over the owner's budget for today",
    "below_price_floor": "the price is below the owner's floor",
    "approval_required": "the owner wants to be asked about this",
    **dict.fromkeys(
        ("key_locked", "wrong_password", "bad_signer", "signer_failed", "invalid_config"),
        "the owner's key cannot sign at the moment",
    ),
    **dict.fromkeys(("storage_unavailable", "store_lost"), "the owner's store cannot be used at the moment"),
}
"""A grant is told these codes, and never the owner's figures or files."""
_STEPS_WITHOUT_FIGURES = {
    "refused": "Refused",
    "failed": "Failed",
    "stale": "That quote no longer holds",
    "approved": "Approved",
}


class GrantDesk:
    def __init__(self, desk: Desk, grant: str) -> None:
        self.grant = grant
        self.wallet = desk.wallet
        self._desk = desk

    async def run(self, intent: Intent, *, memo: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """The intent gets an id of the grant's own, so that it cannot name another's payment."""
        own = intent.model_copy(update={"id": str(uuid5(NAMESPACE_URL, key_within(self.grant, intent.id)))})
        options["key"] = intent.id if options.get("key") is None else options["key"]
        return self._shown(await self._desk.run(own, memo=memo, **self._as_granted(options)))

    async def request(self, name: str, values: Values, **options: Unpack[RunOptions]) -> Run:
        return self._shown(await self._desk.request(name, values, **self._as_granted(options)))

    async def resume(
        self, key: str, *, wait_s: float | None = None, on_update: OnUpdate | None = None
    ) -> Run:
        run = await self._desk.resume(await self._own(key), wait_s=wait_s, on_update=self._showing(on_update))
        return self._shown(run)

    async def retry(
        self,
        key: str,
        *,
        min_out: str | None = None,
        wait_s: float | None = None,
        on_update: OnUpdate | None = None,
        **_: object,
    ) -> Run:
        options: dict[str, Any] = {
            "min_out": min_out,
            "wait_s": wait_s,
            "on_update": self._showing(on_update),
        }
        return self._shown(
            await self._desk.retry(await self._own(key), by=self.name, by_owner=False, **options)
        )

    async def cancel(self, key: str, **_: object) -> Run:
        return self._shown(await self._desk.cancel(await self._own(key), by=self.name, by_owner=False))

    async def speed_up(self, key: str) -> Run:
        return self._shown(await self._desk.speed_up(await self._own(key), by_owner=False))

    async def get(self, key: str) -> Run | None:
        run = await self._desk.get(key_within(self.grant, key))
        return self._shown(run) if run and run.grant == self.grant else None

    async def pending(self) -> list[Run]:
        return [self._shown(run) for run in await self._desk.pending() if run.grant == self.grant]

    async def history(self, *, limit: int = 50, offset: int = 0, **filters: Unpack[Filters]) -> list[Run]:
        filters["grant"] = self.grant
        return [*map(self._shown, await self._desk.history(limit=limit, offset=offset, **filters))]

    async def export(self, **filters: Unpack[Filters]) -> AsyncIterator[Run]:
        filters["grant"] = self.grant
        async for run in self._desk.export(**filters):
            yield self._shown(run)

    async def notice_page(self, after: int | None) -> NoticePage:
        page = await self.wallet.outbox.page(after, self.grant)
        return page.changed(notices=tuple(each.changed(key=each.own_key) for each in page.notices))

    async def holdings(self) -> list[Holdings]:
        """The wallet's balances, which any node would tell, with the grant's budgets."""
        return await holdings(self.wallet, grant=self.grant)

    async def quotes(self, values: Values) -> list[Bid]:
        allowed = await self.wallet.books.read(lambda tx: permission.read(tx, self.grant, time.time()))
        if reasons := list(allowed.against_kind(SWAP.name)):
            raise Refused.of(reasons)
        return await self._desk.quotes(values)

    @property
    def name(self) -> str:
        """Who the record says has asked."""
        return f"grant {self.grant}"

    def _as_granted(self, options: RunOptions) -> RunOptions:
        """Whatever the caller passes, it brings no approval."""
        confirm = options.get("confirm")
        return options | {
            "grant": self.grant,
            "requester": self.name,
            "confirm": confirm if confirm == "later" else None,
            "on_update": self._showing(options.get("on_update")),
        }

    async def _own(self, key: str) -> str:
        if await self.get(key) is None:
            raise ConfigError(f"nothing has the key {printable(key, 200)}", code="not_found")
        return key_within(self.grant, key)

    def _showing(self, on_update: OnUpdate | None) -> OnUpdate | None:
        return None if on_update is None else lambda run: on_update(self._shown(run))

    def _shown(self, run: Run) -> Run:
        key, verdict = run.key.removeprefix(key_within(self.grant, "")), run.verdict
        problem = _plain_problem(run.problem)
        if problem and verdict and len(verdict.reasons) > 1 and verdict.reasons[0].code == problem.code:
            problem = problem.changed(message="; ".join(each.message for each in _plain(verdict).reasons))
        return run.changed(
            key=key,
            problem=problem,
            verdict=verdict and _plain(verdict),
            bids=tuple(bid.changed(problem=bid.problem and _only_code(bid.problem)) for bid in run.bids),
            timeline=tuple(s.changed(text=_STEPS_WITHOUT_FIGURES.get(s.kind, s.text)) for s in run.timeline),
            receipt=run.receipt and run.receipt.changed(key=key),
            earlier=tuple(receipt.changed(key=key) for receipt in run.earlier),
        )


def for_a_grant(error: RemitError) -> str:
    """An error's message, unless it could hold one of the owner's figures. One about input never does."""
    message = error.message if error.code == ConfigError.code else _plain_words(error.code, error.message)
    return re.sub(key_within("[^: ]+", ""), "", message, count=1)


def _plain_words(code: str, message: str) -> str:
    return _WITHOUT_FIGURES.get(code, message)


def _plain_problem(problem: Problem | None) -> Problem | None:
    return problem and problem.changed(message=_plain_words(problem.code, problem.message))


def _only_code(problem: Problem) -> Problem:
    return problem.changed(message=_plain_words(problem.code, problem.code.replace("_", " ")))


def _plain(verdict: Verdict) -> Verdict:
    reasons = tuple(Reason(each.code, _plain_words(each.code, each.message)) for each in verdict.reasons)
    return verdict.changed(reasons=reasons)
