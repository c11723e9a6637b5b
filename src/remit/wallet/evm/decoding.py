"""The second check, Decoded: do the bytes say what the order says? Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from remit.chains.config import Chain
from remit.chains.evm.abi import APPROVE, DEPOSIT, PERMIT2_APPROVE, TRANSFER, WITHDRAW, Call, Function
from remit.chains.evm.across import Deposit
from remit.chains.evm.config import EvmChain, is_dex
from remit.protocol import NATIVE
from remit.protocol.formats import same_address
from remit.wallet.evm.approvals import Approvals
from remit.wallet.evm.deposits import matching_deposit, route_of
from remit.wallet.evm.recipients import check_recipient
from remit.wallet.plans import Order
from remit.wallet.refusals import RefusalCode, Refused

MAX_CALLDATA_BYTES = 16 * 1024
MAX_HOPS = 4

_SIGNATURE = ("uint8", "bytes32", "bytes32")
_GRANTS = (
    APPROVE,
    Function("increaseAllowance", "address", "uint256"),
    Function("setApprovalForAll", "address", "bool"),
    Function("permit", "address", "address", "uint256", "uint256", *_SIGNATURE),
    Function("permit", "address", "address", "uint256", "uint256", "bool", *_SIGNATURE),
    PERMIT2_APPROVE,
    Function("permit", "address", "((address,uint160,uint48,uint48),address,uint256)", "bytes"),
    *(
        Function(f"selfPermit{variant}", "address", "uint256", "uint256", *_SIGNATURE)
        for variant in ("", "IfNecessary", "Allowed", "AllowedIfNecessary")
    ),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Swap:
    """What a router's own code makes of a call. Tokens are addresses, or `native`."""

    token_in: str
    amount_in: int
    token_out: str
    min_out: int
    """Below this, the router reverts."""
    recipient: str
    deadline: int | None = None
    through: Sequence[str] = ()
    """The tokens between the first and the last. Their code runs too."""
    paid_out: Callable[[bytes], int] | None = None
    """Reads, from the call's return data, the amount that the router compared with `min_out`. If less
    arrives, the token takes a fee, and the minimum is discounted by it. None if it compares a balance."""
    approvals: Approvals | None = None
    """Who takes the input token. None means the contract that is called, by a plain allowance."""
    passes_through: bool = False
    """The router only passes funds on, and returns nothing. The simulation must then leave nothing in it,
    and a fee that the bought token takes is read from that token's logs."""


class Decoder(Protocol):
    """Reads calls to the routers of one `kind`. The wallet compares what it says with the intent."""

    @property
    def kind(self) -> str: ...

    def decode(self, call: Call, chain: EvmChain) -> Swap:
        """Account for every byte, or raise ValueError (or Refused, to choose the code)."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Promise:
    """What a call that matches its order is bound to do."""

    least_out: int
    via: str = ""
    decoded: bool = True
    approvals: Approvals | None = None
    """None if the call takes no token by allowance."""
    swap: Swap | None = None
    deposit: Deposit | None = None

    @property
    def spender(self) -> str | None:
        """The address that the input token must approve, in lower case."""
        return self.approvals.token_spender.lower() if self.approvals else None

    @property
    def deadline(self) -> int | None:
        return self.swap.deadline if self.swap else None


def decode(
    call: Call, order: Order, chain: EvmChain, decoders: Mapping[str, Decoder], chains: Sequence[Chain] = ()
) -> Promise:
    if len(call.data) > MAX_CALLDATA_BYTES:
        raise Refused(RefusalCode.TOO_LARGE, f"the calldata is longer than {MAX_CALLDATA_BYTES} bytes")
    forbid_grants(call.data)
    check_recipient(chain, order.recipient)
    due = order.amount if order.token_in.address == NATIVE else 0
    if call.value != due:
        show = chain.native.show
        raise Refused(RefusalCode.WRONG_VALUE, f"the transaction sends {show(call.value)}, not {show(due)}")

    approvals = None if due else Approvals(call.to)
    try:
        if order.destination:  # No target is trusted with a bridge, since no simulation shows what arrives.
            route = route_of(call, order, chain, chains)
            deposit = matching_deposit(call.data, order, route)
            return Promise(
                least_out=deposit.output_amount, via=route.name, approvals=approvals, deposit=deposit
            )
        if not order.is_exchange and due and not call.data:
            _require_recipient(call.to, order)
            return Promise(least_out=order.amount)
        if trusted := _name_of(call.to, chain.trusted):
            _require_dex(trusted, order)
            return Promise(least_out=order.least_out, via=trusted, decoded=False, approvals=approvals)
        if not order.is_exchange:
            return _token_transfer(call, order, chain)
        if same_address(call.to, chain.wrapped_native or ""):
            return Promise(least_out=_matching(_wrapping(call), order, chain).min_out)
        name, decoder = _router(call, order, chain, decoders)
        swap = _matching(decoder.decode(call, chain), order, chain)
    except ValueError as error:
        raise Refused(RefusalCode.UNDECODABLE, f"the transaction cannot be decoded: {error}") from None
    return Promise(
        least_out=swap.min_out, via=name, approvals=approvals and (swap.approvals or approvals), swap=swap
    )


def forbid_grants(data: bytes) -> None:
    for grant in _GRANTS:
        if grant.matches(data):
            why = f"the transaction calls {grant.name}, and only the wallet itself may grant an allowance"
            raise Refused(RefusalCode.FORBIDDEN_CALL, why)


def unknown_function(data: bytes) -> ValueError:
    return ValueError(f"0x{data[:4].hex()} is not a function that the wallet accepts here")


def _name_of(address: str, named: Mapping[str, str]) -> str | None:
    return next((name for name, other in named.items() if same_address(other, address)), None)


def _router(
    call: Call, order: Order, chain: EvmChain, decoders: Mapping[str, Decoder]
) -> tuple[str, Decoder]:
    name = _name_of(call.to, {name: router.address for name, router in chain.routers.items()})
    if name is None:
        raise Refused(RefusalCode.UNKNOWN_TARGET, f"{call.to} is not a router that {chain.name} lists")
    _require_dex(name, order)
    if (kind := chain.routers[name].kind) not in decoders:
        raise ValueError(f"this wallet has no decoder for {name}'s kind, {kind}")
    return name, decoders[kind]


def _token_transfer(call: Call, order: Order, chain: EvmChain) -> Promise:
    if (token := chain.find_token(call.to)) is None:
        raise Refused(RefusalCode.UNKNOWN_TARGET, f"{call.to} is not a token that {chain.name} lists")
    if not same_address(token.address, order.token_in.address):
        raise Refused(RefusalCode.WRONG_TOKEN, f"it calls {token.symbol}, not {order.token_in.symbol}")
    if not TRANSFER.matches(call.data):
        raise unknown_function(call.data)
    recipient, amount = TRANSFER.decode(call.data)
    _require_recipient(recipient, order)
    _require_amount(amount, order)
    return Promise(least_out=amount)


def _wrapping(call: Call) -> Swap:
    if call.data == DEPOSIT.selector:
        token_in, token_out, amount = NATIVE, call.to, call.value
    elif WITHDRAW.matches(call.data):
        token_in, token_out, (amount,) = call.to, NATIVE, WITHDRAW.decode(call.data)
    else:
        raise unknown_function(call.data)
    return Swap(
        token_in=token_in, amount_in=amount, token_out=token_out, min_out=amount, recipient=call.sender
    )


def _matching(swap: Swap, order: Order, chain: EvmChain) -> Swap:
    for verb, found, wanted in (
        ("sells", swap.token_in, order.token_in),
        ("buys", swap.token_out, order.token_out),
    ):
        if not same_address(found, wanted.address):
            name = token.symbol if (token := chain.find_token(found)) else found
            raise Refused(RefusalCode.WRONG_TOKEN, f"the swap {verb} {name}, not {wanted.symbol}")
    for address in swap.through:
        if not chain.find_token(address):
            raise Refused(RefusalCode.WRONG_TOKEN, f"the swap passes through {address}, which is not listed")
    if len(swap.through) >= MAX_HOPS and not swap.passes_through:
        raise ValueError(f"the swap has more than {MAX_HOPS} hops")
    _require_amount(swap.amount_in, order)
    _require_recipient(swap.recipient, order)
    if swap.min_out < order.least_out:
        show = order.token_out.show
        why = (
            f"the transaction would accept {show(swap.min_out)}, below the minimum of {show(order.least_out)}"
        )
        raise Refused(RefusalCode.MINIMUM_TOO_LOW, why)
    return swap


def _require_dex(name: str, order: Order) -> None:
    if not is_dex(name, order.dex):
        raise Refused(RefusalCode.UNKNOWN_TARGET, f"the swap goes through {name}, not the intent's dex")


def _require_amount(amount: int, order: Order) -> None:
    if amount != order.amount:
        show = order.token_in.show
        raise Refused(
            RefusalCode.WRONG_AMOUNT, f"the transaction spends {show(amount)}, not {show(order.amount)}"
        )


def _require_recipient(recipient: str, order: Order) -> None:
    if not same_address(recipient, order.recipient):
        raise Refused(RefusalCode.WRONG_RECIPIENT, order.misdirected(recipient))
