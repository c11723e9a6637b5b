"""What only the owner does: give and revoke grants, freeze the wallet, and read the log of decisions."""

import hashlib
import secrets
import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from remit.protocol import ConfigError, ProtocolError, parse_amount
from remit.protocol.formats import check_address, printable
from remit.storage import Tx
from remit.wallet import audit, permission, records
from remit.wallet import events as on
from remit.wallet.books import Books
from remit.wallet.directory import Directory
from remit.wallet.grants import USUAL_MAX_WAITING, Grant, grant_name
from remit.wallet.kinds import KINDS, UNGRANTED
from remit.wallet.payments import UNSIGNED, Payment, Stage
from remit.wallet.permission import Freeze
from remit.wallet.refusals import RefusalCode, Refused

MAX_GRANTS = 1000
_BEGUN = (Stage.SIGNED, Stage.UNDER_WAY)

Amounts = Mapping[str, str | int | Decimal]


class Halt(NamedTuple):
    """What a revocation or a freeze has done."""

    stopped: list[Payment]
    """These will not be paid. An allowance that one has left is revoked when the wallet next settles."""
    live: list[Payment]
    """These were signed already, and may still land. They can be cancelled."""


class Control:
    def __init__(self, books: Books, wallet: Directory) -> None:
        self._books = books
        self._wallet = wallet

    async def add_grant(
        self,
        name: str,
        *,
        by: str,
        per_day: Amounts,
        allow: Sequence[str] | None = None,
        recipients: Sequence[str] | None = None,
        network_fees: Amounts | None = None,
        max_waiting: int = USUAL_MAX_WAITING,
        expires_in_s: float | None = None,
    ) -> tuple[Grant, str]:
        """Make a grant, and return it with its token, which is not stored and cannot be shown again.

        An earlier grant of that name is replaced: its token ends, and so does whatever it has under
        way whose action is not signed yet. Its keys and today's spending stay.
        """
        now, token = time.time(), "remit_" + secrets.token_urlsafe(32)
        if max_waiting < 0 or not (expires_in_s is None or 0 < expires_in_s < 1e10):
            raise ConfigError("a grant's life is above zero, and its number of waiting requests is not below")
        grant = Grant(
            name=grant_name(name),
            per_day=self._amounts(per_day, "per_day"),
            network_fees=self._amounts(network_fees or {}, "network_fees"),
            allow=_kinds(allow),
            recipients=None if recipients is None else self._addresses(recipients),
            max_waiting=max_waiting,
            created_at=now,
            created_by=printable(by, 200),
            expires_at=expires_in_s and now + expires_in_s,
        )

        def work(tx: Tx) -> None:
            replaced = tx.run("DELETE FROM wallet_grants WHERE name = ?", grant.name)
            if tx.all("SELECT count(*) FROM wallet_grants")[0][0] >= MAX_GRANTS:
                raise ConfigError(f"a wallet has at most {MAX_GRANTS} grants")
            tx.run(
                "INSERT INTO wallet_grants VALUES (?, ?, ?)",
                grant.name,
                _hashed(token),
                grant.model_dump_json(),
            )
            terms = grant.model_dump_json(exclude={"name", "created_at", "created_by"}, exclude_none=True)
            audit.write(tx, now, by, "replace grant" if replaced else "add grant", grant.name, terms)
            if replaced:  # What waits for the owner is judged by the new terms when it is signed.
                why = Refused(RefusalCode.GRANT_ENDED, f"the grant {grant.name} has been replaced")
                self._halt(
                    tx,
                    why,
                    f"{records.at_stage((Stage.RUNNING, *_BEGUN))} AND grant_name = ?",
                    grant.name,
                )

        await self._books.write(work)
        return grant, token

    async def grants(self, name: str | None = None) -> list[Grant]:
        """Every grant, also those that have ended, or the one with this name."""
        return await self._books.read(
            lambda tx: permission.grants(tx, "name = ?", name) if name else permission.grants(tx)
        )

    async def grant_for(self, token: str) -> Grant | None:
        """The grant that has this token, even if it has ended."""
        found = await self._books.read(lambda tx: permission.grants(tx, "token_hash = ?", _hashed(token)))
        return found[0] if found else None

    async def revoke(self, name: str, *, by: str) -> Halt:
        """End a grant, and everything that it has asked for whose action is not signed yet."""
        name = grant_name(name)

        def work(tx: Tx) -> Halt:
            if (grant := permission.grant_named(tx, name)).revoked_at is None:
                revoked = grant.changed(revoked_at=time.time())
                tx.run("UPDATE wallet_grants SET record = ? WHERE name = ?", revoked.model_dump_json(), name)
                audit.write(tx, time.time(), by, "revoke grant", name)
            why = Refused(RefusalCode.GRANT_ENDED, f"the grant {name} has been revoked")
            return self._halt(tx, why, f"{records.at_stage((*UNSIGNED, *_BEGUN))} AND grant_name = ?", name)

        return await self._books.write(work)

    async def freeze(self, *, by: str) -> Halt:
        """Stop all signing, in every process, until `unfreeze`. What undoes can still be signed.

        Requests that wait for a person go on waiting. Everything else whose action is not signed yet ends.
        """

        def work(tx: Tx) -> Halt:
            if (freeze := permission.frozen(tx)) is None:
                freeze = Freeze(by=printable(by, 200), at=time.time())
                tx.run("INSERT INTO wallet_freeze VALUES (?, ?)", freeze.by, freeze.at)
                audit.write(tx, freeze.at, by, "freeze")
            under_way = records.at_stage((Stage.RUNNING, Stage.APPROVED, *_BEGUN))
            return self._halt(tx, Refused.of([freeze.reason]), under_way)

        return await self._books.write(work)

    async def unfreeze(self, *, by: str) -> None:
        def work(tx: Tx) -> None:
            if tx.run("DELETE FROM wallet_freeze"):
                audit.write(tx, time.time(), by, "unfreeze")

        await self._books.write(work)

    async def frozen(self) -> Freeze | None:
        return await self._books.read(permission.frozen)

    async def decisions(self, *, limit: int = 50, offset: int = 0) -> list[audit.Decision]:
        """Who approved, denied, cancelled, resolved, retried, granted, revoked or froze. Newest first."""
        return await self._books.read(lambda tx: audit.latest(tx, limit, offset))

    def _halt(self, tx: Tx, why: Refused, condition: str, *values: object) -> Halt:
        halt = Halt([], [])
        for before in records.where(tx, f"{condition} ORDER BY seq", *values):
            if before.moves_funds:
                after = self._books.change(tx, before.key, [(on.Halted(why), None)])
                is_live = after.stage is Stage.UNDER_WAY or (after.receipt and after.receipt.action)
                (halt.live if is_live else halt.stopped).append(after)
        return halt

    def _amounts(self, given: Amounts, setting: str) -> dict[str, Decimal]:
        """A misspelt symbol would grant nothing, or cap nothing, so it is an error."""
        known = {
            name.casefold(): name
            for chain in self._wallet.chains
            for token in ((chain.native,) if setting == "network_fees" else (chain.native, *chain.tokens))
            for name in (token.symbol, f"{chain.name}:{token.symbol}")
        }
        amounts = {}
        for typed, amount in given.items():
            if (name := known.get(typed.strip().casefold())) is None or name in amounts:
                choices = ", ".join(each for each in known.values() if ":" not in each)
                why = "is named twice" if name else f"is not one of {choices}"
                raise ProtocolError(f"{printable(typed, 60)} {why}", field=setting)
            try:
                parse_amount(amount, 18)
            except ProtocolError as error:
                raise ProtocolError(error.problem, field=setting) from None
            amounts[name] = Decimal(str(amount).strip())
        return amounts

    def _addresses(self, recipients: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """A contact is resolved now, so that changing it later hands this permission to nobody else."""
        found: dict[str, tuple[str, ...]] = {}
        for typed in map(str.strip, recipients):
            fits = False
            for chain in self._wallet.chains:
                try:
                    address = check_address(self._wallet.contacts.address(typed, chain) or typed, chain.id)
                except ValueError:
                    continue
                found[chain.id], fits = (*found.get(chain.id, ()), address), True
            if not fits:
                raise ProtocolError(
                    f"{printable(typed, 100)} is neither a contact nor an address", field="recipients"
                )
        return found


def _kinds(allow: Sequence[str] | None) -> tuple[str, ...]:
    """By default every kind of payment, and questions. A custom task has to be allowed by name."""
    usual = ("ask", *(kind.verb for kind in KINDS if kind.verb not in UNGRANTED))
    wanted = usual if allow is None else tuple(dict.fromkeys(each.strip().lower() for each in allow))
    if strays := [each for each in wanted if each not in (*usual, "task")]:
        raise ProtocolError(
            f"{printable(strays[0], 40)} is not one of {', '.join(usual)}, task", field="allow"
        )
    return wanted


def _hashed(token: str) -> str:
    """A token has 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
