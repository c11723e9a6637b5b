#pragma version 0.4.3
"""
@notice A token that also moves on its holders' signed authorizations (EIP-3009), with the ABI and the
        events of USDC's FiatTokenV2_2. Only keys sign: it does not ask a contract by ERC-1271.
        Build: vyper usdc.vy > usdc.hex
"""

import token

initializes: token
exports: token.__interface__

event AuthorizationUsed:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

event AuthorizationCanceled:
    authorizer: indexed(address)
    nonce: indexed(bytes32)

struct Terms:
    payer: address
    payee: address
    amount: uint256
    after: uint256
    before: uint256
    nonce: bytes32

struct Signature:
    v: uint8
    r: bytes32
    s: bytes32

version: public(constant(String[1])) = "2"
TRANSFER_WITH_AUTHORIZATION_TYPEHASH: public(constant(bytes32)) = keccak256(
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
RECEIVE_WITH_AUTHORIZATION_TYPEHASH: public(constant(bytes32)) = keccak256(
    "ReceiveWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
CANCEL_AUTHORIZATION_TYPEHASH: public(constant(bytes32)) = keccak256(
    "CancelAuthorization(address authorizer,bytes32 nonce)"
)
DOMAIN_TYPEHASH: constant(bytes32) = keccak256(
    "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)
HALF_CURVE_ORDER: constant(uint256) = 57896044618658097711785492504343953926418782139537452191302581570759080747168

DOMAIN_SEPARATOR: public(immutable(bytes32))
authorizationState: public(HashMap[address, HashMap[bytes32, bool]])


@deploy
def __init__():
    token.__init__("USD Coin", "USDC", 6)
    DOMAIN_SEPARATOR = keccak256(
        abi_encode(DOMAIN_TYPEHASH, keccak256("USD Coin"), keccak256(version), chain.id, self)
    )


@external
def transferWithAuthorization(
    payer: address, payee: address, amount: uint256, after: uint256, before: uint256, nonce: bytes32,
    v: uint8, r: bytes32, s: bytes32,
):
    self._use(
        TRANSFER_WITH_AUTHORIZATION_TYPEHASH,
        Terms(payer=payer, payee=payee, amount=amount, after=after, before=before, nonce=nonce),
        Signature(v=v, r=r, s=s),
    )


@external
def receiveWithAuthorization(
    payer: address, payee: address, amount: uint256, after: uint256, before: uint256, nonce: bytes32,
    v: uint8, r: bytes32, s: bytes32,
):
    self._use(
        RECEIVE_WITH_AUTHORIZATION_TYPEHASH,
        Terms(payer=payer, payee=payee, amount=amount, after=after, before=before, nonce=nonce),
        Signature(v=v, r=r, s=s),
    )


@external
def cancelAuthorization(authorizer: address, nonce: bytes32, v: uint8, r: bytes32, s: bytes32):
    self._cancel(authorizer, nonce, Signature(v=v, r=r, s=s))


@external
def __default__():
    """
    @notice Serves the three forms that take the signature as `bytes`, since Vyper has no overloading.
    """
    selector: Bytes[4] = slice(msg.data, 0, 4)
    if selector == method_id("cancelAuthorization(address,bytes32,bytes)"):
        self._cancel(
            abi_decode(slice(msg.data, 4, 32), address),
            convert(slice(msg.data, 36, 32), bytes32),
            self._signature(2),
        )
        return
    kind: bytes32 = TRANSFER_WITH_AUTHORIZATION_TYPEHASH
    if selector != method_id("transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,bytes)"):
        assert selector == method_id("receiveWithAuthorization(address,address,uint256,uint256,uint256,bytes32,bytes)")
        kind = RECEIVE_WITH_AUTHORIZATION_TYPEHASH
    self._use(kind, abi_decode(slice(msg.data, 4, 192), Terms), self._signature(6))


@internal
@view
def _signature(argument: uint256) -> Signature:
    at: uint256 = 4 + convert(slice(msg.data, 4 + 32 * argument, 32), uint256)
    assert convert(slice(msg.data, at, 32), uint256) == 65, "the signature is not 65 bytes"
    return Signature(
        v=convert(slice(msg.data, at + 96, 1), uint8),
        r=convert(slice(msg.data, at + 32, 32), bytes32),
        s=convert(slice(msg.data, at + 64, 32), bytes32),
    )


@internal
def _use(kind: bytes32, terms: Terms, signature: Signature):
    if kind == RECEIVE_WITH_AUTHORIZATION_TYPEHASH:
        assert msg.sender == terms.payee, "the caller must be the payee"
    assert block.timestamp > terms.after, "the authorization is not yet valid"
    assert block.timestamp < terms.before, "the authorization is expired"
    self._spend(terms.payer, terms.nonce, keccak256(abi_encode(kind, terms)), signature)
    log AuthorizationUsed(authorizer=terms.payer, nonce=terms.nonce)
    token._move(terms.payer, terms.payee, terms.amount)


@internal
def _cancel(authorizer: address, nonce: bytes32, signature: Signature):
    message: bytes32 = keccak256(abi_encode(CANCEL_AUTHORIZATION_TYPEHASH, authorizer, nonce))
    self._spend(authorizer, nonce, message, signature)
    log AuthorizationCanceled(authorizer=authorizer, nonce=nonce)


@internal
def _spend(authorizer: address, nonce: bytes32, message: bytes32, signature: Signature):
    assert not self.authorizationState[authorizer][nonce], "the authorization is used or canceled"
    digest: bytes32 = keccak256(concat(b"\x19\x01", DOMAIN_SEPARATOR, message))
    signer: address = ecrecover(digest, signature.v, signature.r, signature.s)
    assert convert(signature.s, uint256) <= HALF_CURVE_ORDER, "invalid signature"
    assert signer == authorizer and signer != empty(address), "invalid signature"
    self.authorizationState[authorizer][nonce] = True
