"""Starts the chain, seeds it with tokens and pools, and lets tests steer it."""

import threading
from collections.abc import Callable
from importlib.resources import files
from typing import Self

from eth_abi.abi import encode
from eth_utils.address import to_checksum_address

from remit.chains.evm.abi import APPROVE, BALANCE_OF, DEPOSIT, TRANSFER, Call, Function, unhex
from remit.chains.evm.config import UNISWAP_V2, EvmChain
from remit.devnet.evm.ledger import Block, EvmLedger
from remit.devnet.evm.machine import CHAIN_NUMBER, Execution, Machine
from remit.devnet.evm.methods import Methods
from remit.devnet.server import RpcServer
from remit.protocol import NATIVE, ConfigError
from remit.protocol.formats import check_evm_address

BRIDGE = "ferry"

_FAUCET = b"remit devnet's purse"
_POOL_WETH = 1000
_USDC_PER_WETH = {"alpha": 2000, "beta": 2020}
_MINT = Function("mint", "address", "uint256")
_SEED = Function("seed", "address", "address", "uint256", "uint256")


class EvmDevnet:
    """An embedded Ethereum chain for tests and demos.

    USDC with EIP-3009, WETH, and two routers with Uniswap V2's ABI: `alpha` at 2,000 USDC a WETH,
    `beta` at 2,020. The bridge `ferry` has the ABI of Across's SpokePool, and a `Relayer` fills its deposits.

    The contracts have the same addresses on every start. Each transaction is mined at once.
    """

    url: str
    chain: EvmChain

    def __init__(self, name: str = "evm", number: int = CHAIN_NUMBER) -> None:
        self._name = name
        self._ledger = EvmLedger(number)
        self._lock = threading.RLock()
        self._server: RpcServer | None = None

    def start(self) -> Self:
        with self._ledger.editing() as machine:
            # As on real chains, a token's address on one means nothing on another.
            machine.state.set_nonce(_FAUCET, 1000 * abs(self._ledger.chain_number - CHAIN_NUMBER) % 2**60)
            usdc, weth, routers = _seed(machine)
            bridge = _deploy(machine, "bridge", encode(["address"], [weth]))
        self._seeded_at = self._ledger.head.number
        self._server = RpcServer(Methods(self._ledger).table(), self._lock)
        self.url = self._server.url
        self.chain = EvmChain.model_validate(
            {
                "id": f"eip155:{self._ledger.chain_number}",
                "name": self._name,
                "rpc": self.url,
                "tokens": {
                    "USDC": {"address": usdc, "decimals": 6, "eip3009": {"name": "USD Coin", "version": "2"}},
                    "WETH": {"address": weth, "decimals": 18},
                },
                "wrapped_native": weth,
                "routers": {name: {"kind": UNISWAP_V2, "address": at} for name, at in routers.items()},
                "bridges": {BRIDGE: {"address": bridge, "tokens": ["USDC", "WETH"]}},
                "finality": 1,
            }
        )
        return self

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def fund(self, address: str, **amounts: str) -> None:
        """Add to an account's holdings: `fund(address, ETH="10", USDC="10000")`."""
        holder = _holder(address)
        with self._lock, self._ledger.editing() as machine:
            for symbol, amount in amounts.items():
                token = self.chain.token(symbol)
                if token.address == NATIVE:
                    machine.state.delta_balance(holder, token.units(amount))
                elif token.address == self.chain.wrapped_native:
                    _do(machine, token.address, DEPOSIT.encode(), token.units(amount))
                    _do(machine, token.address, TRANSFER.encode(address, token.units(amount)))
                else:
                    _do(machine, token.address, _MINT.encode(address, token.units(amount)))

    def balance(self, address: str, symbol: str) -> int:
        """What an account holds, in base units."""
        holder, token = _holder(address), self.chain.token(symbol)
        with self._lock:
            machine = self._ledger.after(self._ledger.head)
            if token.address == NATIVE:
                return int(machine.state.get_balance(holder))
            return int.from_bytes(_do(machine, token.address, BALANCE_OF.encode(address)).output)

    def impersonate(self, *calls: Call) -> None:
        """Make calls with no key and no fee. They become a block, which lists no transaction."""
        with self._lock, self._ledger.editing() as machine:
            for call in calls:
                if error := machine.call(unhex(call.sender), unhex(call.to), call.data, call.value).error:
                    raise error

    def on_block(self, listener: Callable[[Block], object]) -> None:
        """Have each new block passed to a function, which must not wait."""
        with self._lock:
            self._ledger.listeners.append(listener)

    def now(self) -> int:
        """The time that the next block would have."""
        return self._ledger.now()

    def pause_mining(self) -> None:
        """Let transactions wait, until `mine` or `resume_mining`."""
        with self._lock:
            self._ledger.mining = False

    def resume_mining(self) -> None:
        with self._lock:
            self._ledger.mining = True
            self._ledger.mine_if_due()

    def mine(self, blocks: int = 1) -> None:
        with self._lock:
            for _ in range(blocks):
                self._ledger.mine()

    def reorganise(self, blocks: int = 1) -> None:
        """Undo the newest blocks. Their transactions are forgotten, so they must be sent again."""
        with self._lock:
            if blocks > self._ledger.head.number - self._seeded_at:
                raise ConfigError(f"fewer than {blocks} blocks have been mined")
            self._ledger.rewind(blocks)

    def set_base_fee(self, wei: int) -> None:
        """Fix the base fee, which starts at 1 gwei. A transaction that offers less waits."""
        with self._lock:
            self._ledger.base_fee_wei = wei
            self._ledger.mine_if_due()

    def advance_time(self, seconds: int) -> None:
        """Put the chain's clock forward, and mine a block."""
        with self._lock:
            self._ledger.ahead_s += seconds
            self._ledger.mine()


def _holder(address: str) -> bytes:
    try:
        return unhex(check_evm_address(address))
    except ValueError as error:
        raise ConfigError(f"the address {error}") from None


def _seed(machine: Machine) -> tuple[str, str, dict[str, str]]:
    usdc = _deploy(machine, "usdc", b"")
    weth = _deploy(machine, "wrapped", b"")
    routers = {}
    for name, price in _USDC_PER_WETH.items():
        router = routers[name] = _deploy(machine, "router", encode(["address"], [weth]))
        usdc_units, weth_units = _POOL_WETH * price * 10**6, _POOL_WETH * 10**18
        _do(machine, usdc, _MINT.encode(_FAUCET, usdc_units))
        _do(machine, weth, DEPOSIT.encode(), weth_units)
        _do(machine, usdc, APPROVE.encode(router, usdc_units))
        _do(machine, weth, APPROVE.encode(router, weth_units))
        _do(machine, router, _SEED.encode(usdc, weth, usdc_units, weth_units))
    return usdc, weth, routers


def _deploy(machine: Machine, name: str, arguments: bytes) -> str:
    code = unhex(files(__package__).joinpath("contracts", f"{name}.hex").read_text().strip())
    address = _do(machine, "0x", code + arguments).created
    assert address
    return to_checksum_address(address)


def _do(machine: Machine, to: str, data: bytes, value: int = 0) -> Execution:
    machine.state.delta_balance(_FAUCET, value)
    ran = machine.call(_FAUCET, unhex(to), data, value)
    if ran.error:
        raise ran.error
    return ran
