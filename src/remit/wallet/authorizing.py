"""An authorization for a payee to submit, as a payment like any other."""

import json
import time
from typing import Any

from remit.protocol import RemitError
from remit.wallet import events as on
from remit.wallet import terms
from remit.wallet.charges import MAX_LIFE_S
from remit.wallet.kinds import AuthorizedKind
from remit.wallet.payments import Payment
from remit.wallet.wallet import Wallet

_JOIN_S = 60


async def authorize(
    wallet: Wallet,
    kind: AuthorizedKind,
    *,
    key: str,
    chain: str,
    token: str,
    amount: int,
    payee: str,
    life_s: int = MAX_LIFE_S,
    grant: str | None = None,
    requester: str | None = None,
    memo: str | None = None,
) -> Payment:
    """Check, sign and store an authorization, once for a key. Asking again returns the same record.

    `payload_of` has the bytes. If nothing was signed, the record's `status` and `problem` say why. A grant's
    key is given as the grant knows it. Other terms under the same key raise a `key_conflict`.
    """
    account, now = wallet.account(chain), time.time()
    intent = kind.intent(account.user, account.chain.token(token).address, amount, payee, life_s)
    draft = terms.draft(intent, wallet.chains, now, key=key, memo=memo, requester=requester, grant=grant)
    async with wallet.books.claiming() as claim:
        await claim.ask(draft, on.Asked(claim.runner, intent, grant=grant), _JOIN_S)
        if claim.may_be_runner:
            claim.note(on.Delivered(claim.runner, kind.charge(intent, time.time())))
            try:
                await wallet.committer.commit(claim, None)
            except RemitError as error:
                await claim.record(on.Failed(claim.runner, error, final=False))
    return claim.payment


def payload_of(payment: Payment) -> dict[str, Any] | None:
    """The stored authorization as x402's `exact` carries it, unless it has been stopped or has ended unpaid.

    Whoever gets it can move the funds. On EVM, `chains.evm.authorizations.Authorization.from_dict` reads it.
    """
    receipt = payment.receipt
    if receipt is None or receipt.given_up or receipt.status not in ("pending", "confirmed"):
        return None
    return next((json.loads(each.raw) for each in receipt.transactions if each.authorization), None)
