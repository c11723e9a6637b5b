"""What an account's payments must know of each other, kept apart so that none has to read the others.

No lock is held while a signer works. Instead an account has a turn, which goes up whenever a transaction is
stored or a lane changes hands. A signature is stored only in the turn that it was prepared in.
"""

from collections import Counter
from collections.abc import Sequence

from remit.storage import Tx
from remit.wallet.driver import LastFinal, Neighbours, Unmined
from remit.wallet.payments import WATCHED, Payment
from remit.wallet.receipts import Receipt


def account_id(chain_id: str, address: str) -> str:
    return f"{chain_id}:{address.lower() if address.startswith('0x') else address}"


def turn(tx: Tx, account: str) -> int:
    row = tx.one("SELECT turn FROM wallet_accounts WHERE account = ?", account)
    return row[0] if row else 0


def landings(tx: Tx, account: str) -> int:
    """It goes up whenever a payment stops being owed, which makes a balance that was read before too high."""
    row = tx.one("SELECT landings FROM wallet_accounts WHERE account = ?", account)
    return row[0] if row else 0


def read(tx: Tx, account: str, in_lane: Sequence[Receipt]) -> Neighbours:
    (highest,) = tx.all("SELECT max(nonce) FROM wallet_nonces WHERE account = ?", account)[0]
    sql = "SELECT min(nonce) FROM wallet_nonces WHERE account = ? AND mined = 1"
    (first_mined,) = tx.all(sql, account)[0]
    sql = "SELECT nonce, token, units, fee FROM wallet_nonces WHERE account = ? AND mined = 0"
    unmined = [
        Unmined(nonce, token, int(units), int(fee)) for nonce, token, units, fee in tx.all(sql, account)
    ]
    authorized = Counter[str]()
    for token, units in tx.all("SELECT token, units FROM wallet_authorizations WHERE account = ?", account):
        authorized[token] += int(units)
    next_nonce = 0 if highest is None else highest + 1
    return Neighbours(next_nonce, _last_final(tx, account), unmined, in_lane, authorized, first_mined)


def update(tx: Tx, old: Payment | None, new: Payment) -> None:
    receipt = new.receipt
    assert receipt
    account, token = account_id(receipt.chain, receipt.order.account), receipt.order.token_in.address
    if _claims(old) != _claims(new):
        tx.run(
            "INSERT INTO wallet_accounts (account, turn) VALUES (?, 1) "
            "ON CONFLICT (account) DO UPDATE SET turn = wallet_accounts.turn + 1",
            account,
        )
    nonces, nonces_before = _open_nonces(new), _open_nonces(old)
    is_open, was_open = _is_open_authorization(new), _is_open_authorization(old)
    if was_open > is_open or _unmined(nonces_before) - _unmined(nonces):
        tx.run("UPDATE wallet_accounts SET landings = landings + 1 WHERE account = ?", account)
    if nonces != nonces_before:
        tx.run("DELETE FROM wallet_nonces WHERE key = ?", new.key)
        for nonce, (mined, units, fee) in nonces.items():
            values = new.key, nonce, account, int(mined), token, str(units), str(fee)
            tx.run("INSERT INTO wallet_nonces VALUES (?, ?, ?, ?, ?, ?, ?)", *values)
    if is_open != was_open:
        if is_open:
            owes = new.key, account, token, str(receipt.order.amount)
            tx.run("INSERT INTO wallet_authorizations VALUES (?, ?, ?, ?)", *owes)
        else:
            tx.run("DELETE FROM wallet_authorizations WHERE key = ?", new.key)
    final = [
        LastFinal(t.mined_at, t.nonce) for t in receipt.transactions if t.mined_at and t.nonce is not None
    ]
    if final and max(final) > (_last_final(tx, account) or ()):
        sql = "UPDATE wallet_accounts SET final_at = ?, final_nonce = ? WHERE account = ?"
        tx.run(sql, *max(final), account)


def _claims(payment: Payment | None) -> tuple[int, str | None] | None:
    if payment is None or payment.receipt is None:
        return None
    return len(payment.receipt.transactions), payment.receipt.lane if payment.stage in WATCHED else None


def _is_open_authorization(payment: Payment | None) -> bool:
    """Whether it may yet take funds that the account's balance still shows."""
    signed = payment.receipt.transactions if payment and payment.receipt and payment.stage in WATCHED else ()
    return any(each.authorization and each.block is None for each in signed)


def _open_nonces(payment: Payment | None) -> dict[int, tuple[bool, int, int]]:
    """For each nonce that is not final: whether it is mined, and the most that it can spend and cost."""
    found: dict[int, tuple[bool, int, int]] = {}
    if payment and payment.receipt and payment.stage in WATCHED:
        for each in payment.receipt.transactions:
            if each.nonce is not None and each.status == "pending":
                mined, units, fee = found.get(each.nonce, (False, 0, 0))
                units = payment.receipt.order.amount if each.role == "action" else units
                found[each.nonce] = (mined or each.block is not None, units, max(fee, each.max_fee))
    return found


def _unmined(nonces: dict[int, tuple[bool, int, int]]) -> set[int]:
    return {nonce for nonce, (mined, _, _) in nonces.items() if not mined}


def _last_final(tx: Tx, account: str) -> LastFinal | None:
    row = tx.one("SELECT final_at, final_nonce FROM wallet_accounts WHERE account = ?", account)
    return LastFinal(*row) if row and row[0] is not None else None
