#pragma version 0.4.3
"""
@notice A token that keeps shares, as stETH does, so that a transfer can miss its amount by a unit or two.
        It can also ask for more gas than it uses.
"""

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    value: uint256

decimals: public(constant(uint8)) = 6
shares: HashMap[address, uint256]
allowance: public(HashMap[address, HashMap[address, uint256]])
leastGas: uint256


@external
def setLeastGas(amount: uint256):
    self.leastGas = amount


@external
def mint(receiver: address, amount: uint256):
    self.shares[receiver] += amount * 100 // 117


@external
@view
def balanceOf(holder: address) -> uint256:
    return self.shares[holder] * 117 // 100


@external
def approve(spender: address, amount: uint256) -> bool:
    assert msg.gas >= self.leastGas
    self.allowance[msg.sender][spender] = amount
    return True


@external
def transfer(receiver: address, amount: uint256) -> bool:
    self._move(msg.sender, receiver, amount)
    return True


@external
def transferFrom(owner: address, receiver: address, amount: uint256) -> bool:
    self.allowance[owner][msg.sender] -= amount
    self._move(owner, receiver, amount)
    return True


@internal
def _move(sender: address, receiver: address, amount: uint256):
    assert msg.gas >= self.leastGas
    self.shares[sender] -= amount * 100 // 117
    self.shares[receiver] += amount * 100 // 117
    log Transfer(sender=sender, receiver=receiver, value=amount)
