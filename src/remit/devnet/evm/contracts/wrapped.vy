#pragma version 0.4.3
"""
@notice Ether as an ERC-20 token, with WETH9's ABI. Build: vyper wrapped.vy > wrapped.hex
"""

from . import token

initializes: token
exports: (
    token.name,
    token.symbol,
    token.decimals,
    token.totalSupply,
    token.balanceOf,
    token.allowance,
    token.approve,
    token.transfer,
    token.transferFrom,
)

event Deposit:
    owner: indexed(address)
    value: uint256

event Withdrawal:
    owner: indexed(address)
    value: uint256


@deploy
def __init__():
    token.__init__("Wrapped Ether", "WETH", 18)


@external
@payable
def deposit():
    token.totalSupply += msg.value
    token.balanceOf[msg.sender] += msg.value
    log Deposit(owner=msg.sender, value=msg.value)


@external
def withdraw(amount: uint256):
    assert token.balanceOf[msg.sender] >= amount, "the balance is too low"
    token.totalSupply -= amount
    token.balanceOf[msg.sender] -= amount
    log Withdrawal(owner=msg.sender, value=amount)
    raw_call(msg.sender, b"", value=amount)
