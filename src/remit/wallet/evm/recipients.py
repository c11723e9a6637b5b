"""Refuses recipients at which funds are known to be lost. Pure."""

from collections.abc import Iterator
from functools import cache

from remit.chains.evm.config import PERMIT2, EvmChain
from remit.chains.evm.presets import PRESETS
from remit.wallet.refusals import RefusalCode, Refused

_BURN = "a burn address"
_SYSTEM = "a system contract"
_ON_EVERY_CHAIN = {
    "0x0000000000000000000000000000000000000000": "the zero address",
    "0x000000000000000000000000000000000000dead": _BURN,
    "0xdead000000000000000000000000000000000000": _BURN,
    "0xdead000000000000000042069420694206942069": _BURN,
    "0xffffffffffffffffffffffffffffffffffffffff": _BURN,
    "0xeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeeee": "a placeholder for the chain's coin",
    "0xfffffffffffffffffffffffffffffffffffffffe": "the system's own address",
    "0x000f3df6d732807ef1319fb7b8bb8522d0beac02": _SYSTEM,  # EIP-4788
    "0x0000f90827f1c53a10cb7a02335b175320002935": _SYSTEM,  # EIP-2935
    "0x00000961ef480eb55e80d19ad83579a64c007002": _SYSTEM,  # EIP-7002
    "0x0000bbddc7ce488642fb579f8b00f3a590007251": _SYSTEM,  # EIP-7251
    "0x00000000219ab540356cbb839cbe05303d7705fa": "the beacon chain's deposit contract",
    "0x4e59b44847b379578588920ca78fbf26c0b4956c": "the CREATE2 deployer",
    "0xca11bde05977b3631167028862be2a173976ca11": "Multicall3",
    PERMIT2.lower(): "Permit2",
}
_BY_PREFIX = {
    "0x" + "00" * 17: "an address reserved for precompiles",
    "0x42" + "00" * 17: "a system contract of the OP Stack",
    "0x" + "dead" * 9: _BURN,
}


def check_recipient(chain: EvmChain, address: str) -> None:
    """Raise Refused if nobody could get back what is sent to this address."""
    wanted = address.lower()
    what = (
        next((name for known, name in _contracts(chain) if known.lower() == wanted), None)
        or _well_known().get(wanted)
        or next((name for prefix, name in _BY_PREFIX.items() if wanted.startswith(prefix)), None)
    )
    if what:
        raise Refused(RefusalCode.WRONG_RECIPIENT, f"funds sent to {address} would be lost: it is {what}")


def _contracts(chain: EvmChain) -> Iterator[tuple[str, str]]:
    for token in chain.tokens:
        yield token.address, f"the contract of the token {token.symbol}"
    if chain.wrapped_native:
        yield chain.wrapped_native, f"the contract of wrapped {chain.native.symbol}"
    yield from ((bridge.address, f"the bridge {name}") for name, bridge in chain.bridges.items())
    for name, router in chain.routers.items():
        yield router.address, f"the router {name}"
        yield from ((address, f"the {role} of {name}") for address, role in router.helpers())


@cache
def _well_known() -> dict[str, str]:
    """A contract's address is as fatal on the wrong chain, where nobody holds its key either."""
    chains = [EvmChain(**preset, rpc="http://unused") for preset in reversed([*PRESETS.values()])]
    listed = {at.lower(): f"{name} on {chain.name}" for chain in chains for at, name in _contracts(chain)}
    return listed | _ON_EVERY_CHAIN
