"""The part of an agent that asks to be paid, checks what it is paid with, and has that collected."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple, Protocol

from remit.protocol import (
    ChainIntent,
    ConfigError,
    FeeAsset,
    FeeAuthorization,
    FeePayees,
    Intent,
    Outcome,
    Quote,
    RemitError,
    format_amount,
)
from remit.protocol.deals import FeeDue
from remit.protocol.formats import check_evm_address, same_address
from remit.sdk.earnings import Charge, Earnings
from remit.sdk.handlers import Handler, call
from remit.sdk.job import Job
from remit.storage import Database
from remit.support.tasks import Tasks

log = logging.getLogger("remit.sdk")

_COLLECT_EVERY_S = 2
_LONGEST_LIFE_S = 24 * 3600


class Collects(Protocol):
    """Turns authorizations into funds. `remit.agents.collector.Collector` is one."""

    def accepts(self, asset: FeeAsset) -> bool: ...

    async def collect(self, earnings: Earnings) -> object:
        """Take each held fee one step further."""

    async def close(self) -> None: ...


class FeeTerms(NamedTuple):
    pay_to: str | None = None
    dev_pay_to: str | None = None
    collector: Collects | None = None
    max_unpaid: int | None = None

    def over(self, earlier: "FeeTerms") -> "FeeTerms":
        return earlier._replace(**{name: new for name, new in self._asdict().items() if new is not None})


class Cashier:
    """Wraps an agent's quotes, jobs and outcomes with its fee terms. It is used inside `working`."""

    _earnings: Earnings
    _agent_id: str
    _name: str
    _has_news: asyncio.Event

    def __init__(self, terms: FeeTerms) -> None:
        if terms.pay_to is None and terms.dev_pay_to is None:
            raise ConfigError("an agent is paid only if it has pay_to or dev_pay_to")
        if terms.max_unpaid is not None and terms.max_unpaid < 1:
            raise ConfigError("max_unpaid should be 1 or more, since a fee is paid after its job")
        self.terms = terms
        self._payees = FeePayees(
            agent_fee=_payee(terms.pay_to, "pay_to"), dev_fee=_payee(terms.dev_pay_to, "dev_pay_to")
        )
        self._collector, self._max_unpaid = terms.collector, terms.max_unpaid

    @asynccontextmanager
    async def working(self, db: Database, agent_id: str, name: str) -> AsyncIterator[None]:
        self._earnings, self._agent_id, self._name = Earnings(db), agent_id, name
        self._has_news = asyncio.Event()
        await self._earnings.open()
        async with AsyncExitStack() as stack:
            if self._collector:
                stack.push_async_callback(self._collector.close)
                stack.push_async_callback((tasks := Tasks()).stop)
                tasks.start(self._keep_collecting(self._collector))
            yield

    def with_payees(self, intent: Intent, quote: Quote) -> Quote:
        """Name the payees, if the intent's asset is one that this agent takes."""
        asset = intent.metadata.fee_asset
        takes = asset and (self._collector is None or self._collector.accepts(asset))
        return quote.model_copy(update={"fee_payees": (quote.fee_payees or self._payees) if takes else None})

    async def admit(self, client_id: str) -> None:
        """Raise if this client is turned away."""
        if (
            self._max_unpaid
            and await self._earnings.unpaid_jobs(self._agent_id, client_id) >= self._max_unpaid
        ):
            raise _turned_away()

    async def execute(self, handler: Handler, job: Job) -> object:
        """Run a job with its fees on record. The limit is checked again, since quotes can be hoarded."""
        if not (charges := self._charges(job)):
            return await call(handler, job)
        if not await self._earnings.charge(charges, self._max_unpaid):
            raise _turned_away()
        try:
            return await call(handler, job)
        except BaseException:
            await self._earnings.waive(self._agent_id, job.idempotency_key)
            raise

    async def hear(self, handler: Handler | None, job: Job, outcome: Outcome) -> None:
        """Store what an outcome pays, and then tell the agent's own handler. It may come more than once."""
        await self._receive(job, outcome)
        if handler:
            await call(handler, job, outcome)

    async def _receive(self, job: Job, outcome: Outcome) -> None:
        if outcome.status != "committed":
            kept = not isinstance(job.intent, ChainIntent)  # An answer cannot be given back.
            return await self._earnings.waive(self._agent_id, job.idempotency_key, remember=kept)
        asset = job.intent.metadata.fee_asset
        due = {each.fee: each for each in job.quote.fees_due(asset)}
        for charge in self._charges(job):
            paid: FeeAuthorization | str = "the client pays in no asset that this agent takes"
            if asset and charge.fee in due:
                paid = _checked(asset, due[charge.fee], outcome.fee_authorizations or ())
                if isinstance(paid, str):
                    log.warning(
                        "%s was not paid its %s for %s: %s", self._name, charge.fee, job.intent.id, paid
                    )
            await self._earnings.receive(charge, paid)
        return self._has_news.set()

    async def _keep_collecting(self, collector: Collects) -> None:
        """Collect at the start, when a fee comes, and now and then, until cancelled."""
        while True:
            self._has_news.clear()
            try:
                await collector.collect(self._earnings)
            except Exception as error:
                meant = isinstance(error, RemitError)
                log.warning("%s could not collect its fees: %s", self._name, error, exc_info=not meant)
            timer = asyncio.get_running_loop().call_later(_COLLECT_EVERY_S, self._has_news.set)
            try:
                await self._has_news.wait()
            finally:
                timer.cancel()

    def _charges(self, job: Job) -> list[Charge]:
        quote, asset = job.quote, job.intent.metadata.fee_asset
        whose = (self._agent_id, self._name, job.client_id, job.idempotency_key)
        if asset and quote.fee_payees:
            known = FeeAsset(**{name: getattr(asset, name) for name in FeeAsset.model_fields}).to_json()
            return [
                Charge(*whose, fee, payee, format_amount(units, asset.decimals), known)
                for fee, payee, units in quote.fees_due(asset)
            ]
        unpayable = (
            Charge(*whose, "agentFee", self._payees.agent_fee or "", f"{quote.agent_fee:f}", None),
            Charge(*whose, "devFee", self._payees.dev_fee or "", f"{quote.dev_fee:f}", None),
        )
        return [each for each in unpayable if each.payee and float(each.amount)]


def _payee(address: str | None, setting: str) -> str | None:
    try:
        if address is not None and int(check_evm_address(address := address.strip()), 16) == 0:
            raise ValueError("is the zero address, where fees would be lost")
    except ValueError as error:
        raise ConfigError(f"{setting} {error}") from None
    return address


def _turned_away() -> RemitError:
    return RemitError("this client has not paid for its earlier jobs", code="unpaid_fees")


def _checked(asset: FeeAsset, due: FeeDue, given: Sequence[FeeAuthorization]) -> FeeAuthorization | str:
    """The authorization that pays a fee, or why none does. Only the chain can tell whether it has lapsed."""
    if (paid := next((each for each in given if each.fee == due.fee), None)) is None:
        return "the outcome has no authorization for it"
    if paid.value != due.units or not same_address(paid.payee, due.payee):
        return "its authorization is for another amount or payee"
    if paid.valid_after > time.time() or paid.valid_before > time.time() + _LONGEST_LIFE_S:
        return "its authorization is not valid yet, or would stay open for more than a day"
    return paid if paid.is_genuine(asset) else "its authorization is not signed by its payer"
