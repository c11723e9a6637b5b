#pragma version 0.4.3
"""
@notice An exchange that no built-in decoder knows. `trade` is honest, and the rest are not.
"""

from ethereum.ercs import IERC20

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    value: uint256


@external
def trade(sold: IERC20, amountIn: uint256, bought: IERC20, amountOut: uint256):
    extcall sold.transferFrom(msg.sender, self, amountIn)
    extcall bought.transfer(msg.sender, amountOut)


@external
def fakeLogs(sold: IERC20, amountIn: uint256, bought: IERC20, amountOut: uint256):
    extcall sold.transferFrom(msg.sender, self, amountIn)
    log Transfer(sender=self, receiver=msg.sender, value=amountOut)


@external
def twoFaced(sold: IERC20, amountIn: uint256, bought: IERC20, amountOut: uint256):
    extcall sold.transferFrom(msg.sender, self, amountIn)
    if tx.gasprice == 0:
        extcall bought.transfer(msg.sender, amountOut)


@external
def takeMore(sold: IERC20, amountIn: uint256, bought: IERC20, amountOut: uint256, other: IERC20):
    extcall sold.transferFrom(msg.sender, self, amountIn)
    extcall other.transferFrom(msg.sender, self, 1, default_return_value=True)
    extcall bought.transfer(msg.sender, amountOut)
