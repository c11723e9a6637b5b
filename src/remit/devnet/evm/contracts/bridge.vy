#pragma version 0.4.3
"""
@notice A small bridge with the ABI of Across's SpokePool, for deposits without a message.
        It repays no relayer and refunds no deposit. Build: vyper bridge.vy > bridge.hex
"""

from ethereum.ercs import IERC20

interface Wrapped:
    def deposit(): payable
    def withdraw(amount: uint256): nonpayable

struct Relay:
    depositor: bytes32
    recipient: bytes32
    exclusiveRelayer: bytes32
    inputToken: bytes32
    outputToken: bytes32
    inputAmount: uint256
    outputAmount: uint256
    originChainId: uint256
    depositId: uint256
    fillDeadline: uint32
    exclusivityDeadline: uint32
    message: Bytes[32]

event FundsDeposited:
    inputToken: bytes32
    outputToken: bytes32
    inputAmount: uint256
    outputAmount: uint256
    destinationChainId: indexed(uint256)
    depositId: indexed(uint256)
    quoteTimestamp: uint32
    fillDeadline: uint32
    exclusivityDeadline: uint32
    depositor: indexed(bytes32)
    recipient: bytes32
    exclusiveRelayer: bytes32
    message: Bytes[32]

FILLED: constant(uint256) = 2
LONGEST_PERIOD: constant(uint32) = 31536000

wrappedNativeToken: public(immutable(address))
numberOfDeposits: public(uint32)
fillStatuses: public(HashMap[bytes32, uint256])


@deploy
def __init__(wrapped: address):
    wrappedNativeToken = wrapped


@external
@payable
def __default__():
    assert msg.sender == wrappedNativeToken, "no such function"


@external
@payable
def deposit(
    depositor: bytes32,
    recipient: bytes32,
    inputToken: bytes32,
    outputToken: bytes32,
    inputAmount: uint256,
    outputAmount: uint256,
    destinationChainId: uint256,
    exclusiveRelayer: bytes32,
    quoteTimestamp: uint32,
    fillDeadline: uint32,
    exclusivity: uint32,
    message: Bytes[32],
):
    assert len(message) == 0, "this bridge carries no message"
    token: address = convert(inputToken, address)
    if msg.value == 0:
        assert extcall IERC20(token).transferFrom(msg.sender, self, inputAmount)
    else:
        assert token == wrappedNativeToken and msg.value == inputAmount, "the value is not the amount"
        extcall Wrapped(token).deposit(value=msg.value)
    exclusive_until: uint32 = exclusivity
    if exclusivity > 0 and exclusivity <= LONGEST_PERIOD:
        exclusive_until += convert(block.timestamp, uint32)
    log FundsDeposited(
        inputToken=inputToken,
        outputToken=outputToken,
        inputAmount=inputAmount,
        outputAmount=outputAmount,
        destinationChainId=destinationChainId,
        depositId=convert(self.numberOfDeposits, uint256),
        quoteTimestamp=quoteTimestamp,
        fillDeadline=fillDeadline,
        exclusivityDeadline=exclusive_until,
        depositor=depositor,
        recipient=recipient,
        exclusiveRelayer=exclusiveRelayer,
        message=message,
    )
    self.numberOfDeposits += 1


@external
def fillRelay(relay: Relay, repaymentChainId: uint256, repaymentAddress: bytes32):
    assert block.timestamp <= convert(relay.fillDeadline, uint256), "the deadline has passed"
    if block.timestamp <= convert(relay.exclusivityDeadline, uint256):
        assert msg.sender == convert(relay.exclusiveRelayer, address), "it is another relayer's"
    name: bytes32 = keccak256(abi_encode(relay, chain.id))
    assert self.fillStatuses[name] != FILLED, "it is filled already"
    self.fillStatuses[name] = FILLED
    token: address = convert(relay.outputToken, address)
    recipient: address = convert(relay.recipient, address)
    if token == wrappedNativeToken and not recipient.is_contract:
        assert extcall IERC20(token).transferFrom(msg.sender, self, relay.outputAmount)
        extcall Wrapped(token).withdraw(relay.outputAmount)
        raw_call(recipient, b"", value=relay.outputAmount)
    else:
        assert extcall IERC20(token).transferFrom(msg.sender, recipient, relay.outputAmount)
