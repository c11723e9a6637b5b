"""Which key signs on which chain, and the driver for each such pair."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from remit.chains.config import Chain
from remit.chains.signer import Signer, sign_typed_data
from remit.protocol import ConfigError, RemitError
from remit.protocol.formats import printable
from remit.wallet.authorizer import Authorizer
from remit.wallet.directory import Holder
from remit.wallet.driver import Driver
from remit.wallet.plans import Plan
from remit.wallet.refusals import RefusalCode, Refused

if TYPE_CHECKING:
    from remit.wallet.evm import Decoder

Signers = Sequence[Signer] | Mapping[str, Signer]
"""Keys for every chain of their family, or one key by each chain's name."""


@dataclass(frozen=True)
class Account(Holder):
    driver: Driver
    signs_typed_data: bool = True

    def carrier(self, plan: Plan) -> Driver | Authorizer:
        """What signs and follows a payment with this plan."""
        return self.driver.authorizer if plan.is_authorization else self.driver


class SignerFailed(RemitError):
    """A Signer raised an error of its own, which is this one's `__cause__`."""

    code = "signer_failed"


@dataclass(frozen=True)
class _Guarded:
    """A Signer whose every failure is a RemitError, so that it stops only the step that needed it."""

    signer: Signer

    @property
    def address(self) -> str:
        return self.signer.address

    async def sign(self, payload: bytes) -> bytes:
        return await self._guarded(lambda: self.signer.sign(payload))

    async def sign_typed_data(self, data: dict[str, Any]) -> bytes:
        return await self._guarded(lambda: sign_typed_data(self.signer, data))

    async def _guarded(self, sign: Callable[[], Awaitable[bytes]]) -> bytes:
        try:
            return await sign()
        except RemitError:
            raise
        except Exception as error:
            raise SignerFailed(
                f"the signer failed: {printable(str(error), 200) or type(error).__name__}"
            ) from error


def open_accounts(
    chains: Sequence[Chain], signers: Signers, decoders: Sequence["Decoder"]
) -> tuple[Account, ...]:
    for trait in ([chain.id for chain in chains], [chain.name.casefold() for chain in chains]):
        if len(set(trait)) < len(trait):
            raise ConfigError(f"two chains are both {max(trait, key=trait.count)}")
    accounts = []
    for chain in chains:
        evm = chain.id.startswith("eip155:")
        offered = (
            [s for name, s in signers.items() if name in (chain.name, chain.id)]
            if isinstance(signers, Mapping)
            else signers
        )
        if not (fitting := [signer for signer in offered if signer.address.startswith("0x") == evm]):
            raise ConfigError(f"no signer has an address for {chain.name}")
        accounts += [
            Account(
                chain,
                signer.address,
                driver_for(chain, _Guarded(signer), decoders, chains),
                hasattr(signer, "sign_typed_data"),
            )
            for signer in fitting
        ]
    return tuple(accounts)


def account_for(accounts: Sequence[Account], chain_id: str, address: str) -> Account:
    for account in accounts:
        if account.is_(chain_id, address):
            return account
    if all(account.chain.id != chain_id for account in accounts):
        raise Refused(RefusalCode.WRONG_CHAIN, f"this wallet is not set up for the chain {chain_id}")
    raise Refused(RefusalCode.WRONG_ACCOUNT, f"this wallet has no key for {address}")


def driver_for(
    chain: Chain, signer: Signer, decoders: Sequence["Decoder"], chains: Sequence[Chain] = ()
) -> Driver:
    """Each family's libraries are loaded only by those who use it."""
    if chain.id.startswith("eip155:"):
        from remit.chains.evm import EvmChain
        from remit.wallet.evm import EvmDriver

        if isinstance(chain, EvmChain):
            return EvmDriver(chain, signer, decoders, chains)
    else:
        from remit.chains.solana import SolanaChain
        from remit.wallet.solana import SolanaDriver

        if isinstance(chain, SolanaChain):
            return SolanaDriver(chain, signer)
    raise ConfigError(f"{chain.name} is neither an EvmChain nor a SolanaChain")
