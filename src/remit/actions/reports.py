"""Tells the hub how a payment's deliveries ended, with the fees that the last of them has earned."""

import asyncio
import logging
from contextlib import suppress

from remit.actions import fees
from remit.protocol import Delivery, RemitError
from remit.sdk import Client
from remit.storage import StorageError
from remit.wallet import Wallet
from remit.wallet import events as on
from remit.wallet.payments import Payment, Report

log = logging.getLogger(__name__)

_TIMEOUT_S = 3
# With these the hub says that it will never take the outcome.
_REJECTED = ("not_found", "not_bound", "not_yours", "outcome_conflict", "invalid_message")


async def send_reports(
    client: Client, wallet: Wallet, payment: Payment, *, may_sign: bool, known: Delivery | None = None
) -> None:
    """One that carries a live authorization is kept until the hub has it. Any other is tried once.

    Unless it `may_sign`, a report that earns fees is left for a later call, so that no signer is waited for.
    A delivery that is `known` to the caller is not read and verified again.
    """
    done, hub_is_up = set[str](), True
    for report in payment.reports:
        delivery = (
            known if known and known.to_json() == report.delivery else Delivery.from_json(report.delivery)
        )
        paid = fees.Paid([])
        if report.status == "committed":
            if not may_sign and wallet.fees.due(delivery.intent, delivery.quote):
                continue
            paid = await _paid(wallet, payment, delivery)
        if paid.is_ready:
            if hub_is_up or paid.authorizations:
                hub_is_up = await _send(client, report, delivery, paid)
            if hub_is_up or not paid.authorizations:
                done.add(report.delivery)
    if done:
        with suppress(StorageError):
            await wallet.books.apply_each({payment.key: [on.Reported(frozenset(done))]}, sync=False)


async def _paid(wallet: Wallet, payment: Payment, delivery: Delivery) -> fees.Paid:
    try:
        return await fees.pay(wallet, payment, delivery)
    except RemitError as error:
        log.warning("the fees for %s are not paid yet: %s", payment.key, error)
        return fees.Paid([], is_ready=error.code == "key_conflict")


async def _send(client: Client, report: Report, delivery: Delivery, paid: fees.Paid) -> bool:
    """False unless the hub has stored the outcome, or has refused it for good."""
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            await client.report(
                delivery,
                report.status,
                code=report.code,
                transactions=report.transactions,
                fee_authorizations=paid.authorizations,
            )
    except (RemitError, TimeoutError) as error:
        log.info("the hub was not told how %s ended: %s", delivery.intent.id, error)
        return isinstance(error, RemitError) and error.code in _REJECTED
    return True
