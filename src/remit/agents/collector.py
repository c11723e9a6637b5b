"""Submits an agent's authorizations before they lapse, and records what the chain made of each.

A token honours an authorization once, so sending one again can waste gas and never doubles a fee. Nothing
but a final block settles a fee, so a collector may be killed at any point.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from remit.agents.collector_reading import TokenReader, as_eip3009
from remit.agents.collector_sending import Facilitator, GasKey, Ready
from remit.chains.config import Chain
from remit.chains.evm.abi import Call
from remit.chains.evm.config import EvmChain
from remit.chains.rpc import Rpc, RpcError, RpcUnavailable
from remit.chains.signer import Signer
from remit.protocol import ConfigError, FeeAsset, RemitError
from remit.sdk.earnings import Earnings, HeldFee

log = logging.getLogger("remit.agents")


class Collector:
    """Takes fees in these chains' tokens that have `eip3009`, and in no others.

    Give it a `key` that pays for gas and does nothing else, or the URL of an x402 `facilitator`.
    With neither, it only reads the chains.
    """

    def __init__(
        self,
        chains: Sequence[Chain],
        *,
        key: Signer | None = None,
        facilitator: str | None = None,
        resend_s: float = 20,
    ) -> None:
        if key and facilitator:
            raise ConfigError("a collector takes a key for gas or a facilitator, and not both")
        self._chains = [c for c in chains if isinstance(c, EvmChain) and any(t.eip3009 for t in c.tokens)]
        if not self._chains:
            raise ConfigError("no chain lists a token with `eip3009`, so no fee could be collected")
        self._sender = GasKey(key) if key else Facilitator(facilitator) if facilitator else None
        self._resend_s = resend_s
        self._nodes = {chain.id: Rpc(chain.rpc) for chain in self._chains}

    def accepts(self, asset: FeeAsset) -> bool:
        known = (chain.fee_asset(token) for chain in self._chains for token in chain.tokens if token.eip3009)
        return any(map(asset.is_same_as, known))

    async def close(self) -> None:
        for node in self._nodes.values():
            await node.close()

    async def collect(self, earnings: Earnings) -> int:
        """Take each held fee one step further. Returns how many could be used and are in no block yet.

        Trouble on one chain is raised once the others have had their turn.
        """
        held, waiting = [], 0
        trouble: RemitError | None = None
        for fee in await earnings.held():
            if self.accepts(fee.asset):
                held.append(fee)
            elif time.time() >= fee.authorization.valid_before and fee.sent_at is None:
                await earnings.settle(fee, "unpaid", "it is in an asset that the collector does not take")
        for chain in self._chains:
            try:
                if fees := [fee for fee in held if fee.asset.chain == chain.id]:
                    waiting += await self._collect_on(chain, fees, earnings)
            except (KeyError, TypeError, ValueError, IndexError):
                trouble = trouble or RpcUnavailable(f"the node of {chain.name} gave a malformed answer")
            except RemitError as error:
                trouble = trouble or error
        if trouble:
            raise trouble
        return waiting

    async def _collect_on(self, chain: EvmChain, fees: list[HeldFee], earnings: Earnings) -> int:
        reader = TokenReader(chain, self._nodes[chain.id])
        usable = await _look(reader, fees, earnings)
        if usable and await self._send(chain, usable, earnings) and not chain.block_time_s:
            usable = await _look(reader, usable, earnings)
        ids = {fee.id for fee in usable}
        return sum(fee.id in ids and not fee.trouble for fee in await earnings.held()) if ids else 0

    async def _send(self, chain: EvmChain, fees: list[HeldFee], earnings: Earnings) -> bool:
        """Send those that are due, and that the token would honour. False if there were none."""
        if self._sender is None:
            return False
        node, ready, fault = self._nodes[chain.id], [], None
        due = [fee for fee in fees if time.time() >= (fee.sent_at or 0) + self._resend_s]
        calls = [
            Call(self._sender.address or f.authorization.payee, f.asset.token, as_eip3009(f).calldata())
            for f in due
        ]
        estimates = await node.batch(*(("eth_estimateGas", [call.to_rpc()]) for call in calls)) if due else []
        for fee, call, gas in zip(due, calls, estimates, strict=True):
            if not isinstance(gas, RpcError):
                if await earnings.mark_sent(fee):
                    ready.append(Ready(fee, call, int(gas, 16)))
            elif not gas.is_revert:
                fault = gas
            elif await earnings.mark_sent(fee, trouble=gas.message) and fee.trouble is None:
                log.warning("a fee from %s cannot be collected now: %s", fee.authorization.payer, gas.message)
        if ready:
            await self._sender.send(chain, node, ready)
        if fault:
            raise fault
        return bool(ready)


async def _look(reader: TokenReader, fees: list[HeldFee], earnings: Earnings) -> list[HeldFee]:
    """Settle the fees that a final block has decided, and return those that could still be used."""
    head, final = await reader.tips()
    spent = await reader.spent(fees, head)
    # An authorization that is unspent at the head was unspent in the final block.
    settled = {fee.id for fee in fees if final.time >= fee.authorization.valid_before}
    with suppress(RpcError):  # A node may have dropped that block's state. Then time settles it.
        settled |= await reader.spent([fee for fee in fees if fee.id in spent], final)
    for fee in (fee for fee in fees if fee.id in settled):
        if fee.id not in spent:
            await earnings.settle(fee, "unpaid", "its authorization lapsed")
            continue
        try:
            if fate := await reader.fate(fee, final):
                await earnings.settle(fee, *fate)
        except RpcError as error:  # The others must still be sent in time.
            log.warning("the node does not show how a fee's authorization was spent: %s", error)
    unspent = [fee for fee in fees if fee.id not in spent]
    for fee in unspent:  # Its client owes it from now on, and not only once that is final.
        if head.time >= fee.authorization.valid_before and not fee.trouble:
            await earnings.mark_sent(fee, trouble="its authorization lapsed")
    return [fee for fee in unspent if head.time < fee.authorization.valid_before]
