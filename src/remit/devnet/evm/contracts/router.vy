#pragma version 0.4.3
"""
@notice Constant-product pools with a 0.3% fee, behind the exact-input ABI of Uniswap V2's router.
        The router holds the pools itself, and liquidity is a gift. Build: vyper router.vy > router.hex
"""

from ethereum.ercs import IERC20

interface Wrapped:
    def deposit(): payable
    def withdraw(amount: uint256): nonpayable

MAX_PATH: constant(uint256) = 5

WETH: public(immutable(address))
# reserves[a][b] is how much of a the pool of a and b holds.
reserves: public(HashMap[address, HashMap[address, uint256]])


@deploy
def __init__(wrapped: address):
    WETH = wrapped


@external
@payable
def __default__():
    assert msg.sender == WETH and len(msg.data) == 0, "no such function"


@external
@nonreentrant
def seed(a: address, b: address, amountA: uint256, amountB: uint256):
    gotA: uint256 = self._take(a, amountA)
    gotB: uint256 = self._take(b, amountB)
    self.reserves[a][b] += gotA
    self.reserves[b][a] += gotB


@external
@view
def getAmountsOut(amountIn: uint256, path: DynArray[address, MAX_PATH]) -> DynArray[uint256, MAX_PATH]:
    assert len(path) >= 2, "INVALID_PATH"
    amounts: DynArray[uint256, MAX_PATH] = [amountIn]
    for i: uint256 in range(len(path) - 1, bound=MAX_PATH):
        amounts.append(self._output(amounts[i], path[i], path[i + 1]))
    return amounts


@external
@nonreentrant
def swapExactTokensForTokens(
    amountIn: uint256, amountOutMin: uint256, path: DynArray[address, MAX_PATH], to: address, deadline: uint256
) -> DynArray[uint256, MAX_PATH]:
    amounts: DynArray[uint256, MAX_PATH] = self._trade(amountIn, amountOutMin, path, deadline)
    assert self._take(path[0], amountIn) == amountIn, "INSUFFICIENT_INPUT_AMOUNT"
    self._pay(path[len(path) - 1], to, amounts[len(path) - 1])
    return amounts


@external
@payable
@nonreentrant
def swapExactETHForTokens(
    amountOutMin: uint256, path: DynArray[address, MAX_PATH], to: address, deadline: uint256
) -> DynArray[uint256, MAX_PATH]:
    assert path[0] == WETH, "INVALID_PATH"
    amounts: DynArray[uint256, MAX_PATH] = self._trade(msg.value, amountOutMin, path, deadline)
    extcall Wrapped(WETH).deposit(value=msg.value)
    self._pay(path[len(path) - 1], to, amounts[len(path) - 1])
    return amounts


@external
@nonreentrant
def swapExactTokensForETH(
    amountIn: uint256, amountOutMin: uint256, path: DynArray[address, MAX_PATH], to: address, deadline: uint256
) -> DynArray[uint256, MAX_PATH]:
    assert path[len(path) - 1] == WETH, "INVALID_PATH"
    amounts: DynArray[uint256, MAX_PATH] = self._trade(amountIn, amountOutMin, path, deadline)
    assert self._take(path[0], amountIn) == amountIn, "INSUFFICIENT_INPUT_AMOUNT"
    extcall Wrapped(WETH).withdraw(amounts[len(path) - 1])
    raw_call(to, b"", value=amounts[len(path) - 1])
    return amounts


@internal
def _trade(
    amountIn: uint256, amountOutMin: uint256, path: DynArray[address, MAX_PATH], deadline: uint256
) -> DynArray[uint256, MAX_PATH]:
    assert block.timestamp <= deadline, "EXPIRED"
    assert len(path) >= 2, "INVALID_PATH"
    amounts: DynArray[uint256, MAX_PATH] = [amountIn]
    for i: uint256 in range(len(path) - 1, bound=MAX_PATH):
        amounts.append(self._output(amounts[i], path[i], path[i + 1]))
        self.reserves[path[i]][path[i + 1]] += amounts[i]
        self.reserves[path[i + 1]][path[i]] -= amounts[i + 1]
    assert amounts[len(path) - 1] >= amountOutMin, "INSUFFICIENT_OUTPUT_AMOUNT"
    return amounts


@internal
@view
def _output(amountIn: uint256, a: address, b: address) -> uint256:
    held: uint256 = self.reserves[a][b]
    assert held > 0, "INSUFFICIENT_LIQUIDITY"
    return amountIn * 997 * self.reserves[b][a] // (held * 1000 + amountIn * 997)


@internal
def _take(token: address, amount: uint256) -> uint256:
    before: uint256 = staticcall IERC20(token).balanceOf(self)
    assert extcall IERC20(token).transferFrom(msg.sender, self, amount, default_return_value=True)
    return staticcall IERC20(token).balanceOf(self) - before


@internal
def _pay(token: address, to: address, amount: uint256):
    assert extcall IERC20(token).transfer(to, amount, default_return_value=True)
