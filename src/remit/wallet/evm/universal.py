"""The decoder for Uniswap's Universal Router. It accepts swaps of an exact input, and nothing else."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from remit.chains.evm.abi import ZERO_ADDRESS, Call
from remit.chains.evm.config import UNISWAP_UNIVERSAL, EvmChain, Router
from remit.chains.evm.uniswap import THE_CALLER, unpack_path, v2_pair
from remit.chains.evm.universal import (
    ALLOW_REVERT,
    EXECUTE,
    EXECUTE_BY,
    OPEN_DELTA,
    ROUTER_BALANCE,
    Action,
    Command,
    Encoding,
)
from remit.protocol import NATIVE
from remit.protocol.formats import same_address
from remit.wallet.evm.approvals import Approvals
from remit.wallet.evm.decoding import MAX_HOPS, Swap, unknown_function
from remit.wallet.evm.router_funds import Amount, RouterFunds
from remit.wallet.refusals import RefusalCode, Refused

MAX_COMMANDS = 32

_PERMITS = (0x03, 0x0A, 0x11)
_Step = TypeVar("_Step", Command, Action)


class UniversalRouter:
    """Versions 2.0 and later: V2, V3 and V4 pools, in any mix and split, with wrapping and sweeps."""

    kind = UNISWAP_UNIVERSAL

    def decode(self, call: Call, chain: EvmChain) -> Swap:
        router = next(each for each in chain.routers.values() if same_address(each.address, call.to))
        if EXECUTE_BY.matches(call.data):
            commands, inputs, deadline = EXECUTE_BY.decode(call.data)
        elif EXECUTE.matches(call.data):
            (commands, inputs), deadline = EXECUTE.decode(call.data), None
        else:
            raise unknown_function(call.data)
        for command in commands:
            if command & ~ALLOW_REVERT in _PERMITS:
                why = "the transaction carries a permit, and only the wallet itself may grant an allowance"
                raise Refused(RefusalCode.FORBIDDEN_CALL, why)
            if command & ALLOW_REVERT:
                raise ValueError("one of its commands may revert unnoticed")

        walk = _Walk(call, chain, router)
        for step, fields in walk.steps(Command, commands, inputs):
            walk.command(step, fields)
        token_in, amount_in, token_out, min_out, recipient = walk.funds.close()
        touched = walk.tokens | {token for _, token in walk.funds.paid}
        return Swap(
            token_in=token_in,
            amount_in=amount_in,
            token_out=token_out,
            min_out=min_out,
            recipient=recipient,
            deadline=deadline,
            through=sorted(touched - {token_in, token_out, NATIVE, walk.wrapped}),
            approvals=Approvals(call.to, permit2=router.permit2_address),
            passes_through=True,
        )


class _Walk:
    """Does on paper what the router does with each command."""

    def __init__(self, call: Call, chain: EvmChain, router: Router) -> None:
        self.funds = RouterFunds(call)
        self.tokens: set[str] = set()
        self.wrapped = (chain.wrapped_native or "").lower()
        self._router = router
        self._encoding = Encoding(router.version)

    def steps(
        self, kind: type[_Step], codes: bytes, inputs: Sequence[bytes]
    ) -> Iterator[tuple[_Step, list[Any]]]:
        if not len(codes) == len(inputs) <= MAX_COMMANDS:
            raise ValueError(f"it does not have one input for each of at most {MAX_COMMANDS} commands")
        for code, data in zip(codes, inputs, strict=True):
            if code not in kind.__members__.values():
                raise ValueError(
                    f"the wallet does not accept the router's {kind.__name__.lower()} {code:#04x}"
                )
            yield kind(code), self._encoding.decode(kind(code), data)

    def command(self, command: Command, fields: list[Any]) -> None:
        funds = self.funds
        match command, fields:
            case Command.V2_SWAP_EXACT_IN, [recipient, units, least, path, from_caller]:
                self._route([*map(_erc20, path)])
                if not self._pair_was_paid(path) or from_caller or units not in (0, ROUTER_BALANCE):
                    self._spend(path[0], units, from_caller)
                elif units:
                    funds.draw_all(path[0])
                funds.pay(recipient, path[-1], Amount(least, exact=False))
            case Command.V3_SWAP_EXACT_IN, [recipient, units, least, packed, from_caller]:
                self._route(path := [*map(_erc20, unpack_path(packed))])
                self._spend(path[0], units, from_caller)
                funds.pay(recipient, path[-1], Amount(least, exact=False))
            case Command.V4_SWAP, [actions, inputs]:
                self._v4(actions, inputs)
            case Command.PERMIT2_TRANSFER_FROM, [token, recipient, units]:
                funds.pay(recipient, token, funds.pull(_erc20(token), units))
            case Command.WRAP_ETH, [recipient, units]:
                coin = funds.draw_all(NATIVE) if units == ROUTER_BALANCE else funds.draw(NATIVE, units)
                funds.pay(recipient, _erc20(self.wrapped), coin)
            case Command.UNWRAP_WETH, [recipient, least]:
                funds.pay(recipient, NATIVE, funds.draw_all(_erc20(self.wrapped)).at_least(least))
            case Command.SWEEP, [currency, recipient, least]:
                self.tokens.add(token := _token(currency))
                funds.pay(recipient, token, funds.draw_all(token).at_least(least))

    def _v4(self, actions: bytes, inputs: Sequence[bytes]) -> None:
        """`owed` is what the pools owe the router. Less than nothing is the router's debt to them."""
        owed: dict[str, Amount] = {}
        for action, fields in self.steps(Action, actions, inputs):
            match action, fields:
                case Action.SWAP_EXACT_IN_SINGLE, [key, forwards, units, least, hook_data]:
                    *pair, _, _, hooks = key
                    self._require_listed(hooks, hook_data)
                    self._v4_swap(owed, pair if forwards else pair[::-1], units, least)
                case Action.SWAP_EXACT_IN, [currency, hops, units, least]:
                    for *_, hooks, hook_data in hops:
                        self._require_listed(hooks, hook_data)
                    self._v4_swap(owed, [currency, *(hop[0] for hop in hops)], units, least)
                case Action.SETTLE, [currency, units, from_caller]:
                    self._settle(owed, _token(currency), units, from_caller)
                case Action.SETTLE_ALL, [currency, _]:
                    self._settle(owed, _token(currency), OPEN_DELTA, True)
                case Action.TAKE, [currency, recipient, units]:
                    if units != OPEN_DELTA:
                        raise ValueError("it takes only a part of a V4 swap's output")
                    self.funds.pay(recipient, _token(currency), _credit(owed, _token(currency)))
                case Action.TAKE_ALL, [currency, least]:
                    self.funds.pay(
                        THE_CALLER, _token(currency), _credit(owed, _token(currency)).at_least(least)
                    )
        if any(owed.values()):
            raise ValueError("it does not settle with the V4 pools")

    def _v4_swap(self, owed: dict[str, Amount], currencies: Sequence[str], units: int, least: int) -> None:
        self._route(path := [*map(_token, currencies)])
        if units == OPEN_DELTA:
            _credit(owed, path[0])
        else:
            _add(owed, path[0], Amount(-units))
        _add(owed, path[-1], Amount(least, exact=False))

    def _settle(self, owed: dict[str, Amount], token: str, units: int, from_caller: bool) -> None:
        if units == OPEN_DELTA:
            debt = owed.get(token, Amount())
            if not debt.exact or debt.least >= 0:
                raise ValueError("it settles a debt to the V4 pools whose size is not known")
            units = -debt.least
        # The chain's coin always comes out of the router's balance, whoever is named as the payer.
        _add(owed, token, self._spend(token, units, from_caller and token != NATIVE))

    def _spend(self, token: str, units: int, from_caller: bool) -> Amount:
        if from_caller:
            return self.funds.pull(token, units)
        if units == ROUTER_BALANCE and self.funds.held.get(token):
            return self.funds.draw_all(token)
        return self.funds.draw(token, 0 if units == ROUTER_BALANCE else units)

    def _pair_was_paid(self, path: Sequence[str]) -> bool:
        """In a mixed route, the swap before a V2 swap pays that swap's pair directly."""
        factory = self._router.v2_factory
        return bool(factory and self.funds.paid.pop((v2_pair(factory, *path[:2]), path[0]), None))

    def _route(self, path: Sequence[str]) -> None:
        if not 2 <= len(path) == len(set(path)):
            raise ValueError("the swap's path is not two or more different tokens")
        if len(path) - 1 > MAX_HOPS:
            raise ValueError(f"the swap has more than {MAX_HOPS} hops")
        self.tokens.update(path)

    def _require_listed(self, hooks: str, hook_data: bytes) -> None:
        if hooks == ZERO_ADDRESS:
            if hook_data:
                raise ValueError("it passes data to the hooks of a pool that has none")
        elif not any(same_address(hooks, listed) for listed in self._router.hooks):
            why = f"the swap runs the hooks at {hooks}, which the router's `hooks` does not list"
            raise Refused(RefusalCode.UNKNOWN_TARGET, why)


def _credit(owed: dict[str, Amount], token: str) -> Amount:
    """Take all that the pools owe of this token. The router reverts if that is less than nothing."""
    credit = owed.pop(token, Amount())
    if credit.exact and credit.least <= 0:
        raise ValueError("it uses funds that no earlier action has given it")
    return Amount(max(credit.least, 0), credit.exact)


def _add(owed: dict[str, Amount], token: str, amount: Amount) -> None:
    owed[token] = owed.get(token, Amount()) + amount


def _token(currency: str) -> str:
    return NATIVE if currency == ZERO_ADDRESS else currency


def _erc20(token: str) -> str:
    if token in ("", ZERO_ADDRESS):
        raise ValueError("it needs a token where it has the chain's coin, or `wrapped_native` is not set")
    return token
