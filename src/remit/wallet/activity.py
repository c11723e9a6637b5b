"""Asks a node whether an address has ever been used. A mistyped one almost never has."""

from remit.chains.config import Chain, Token
from remit.chains.rpc import Call, Rpc
from remit.protocol import NATIVE, RemitError


async def has_been_used(chain: Chain, address: str, token: Token) -> bool | None:
    """Whether it has a nonce, code or a balance, in one round trip. None if the node cannot say."""
    rpc = Rpc(chain.rpc, timeout_s=5, retry_s=2)  # A warning is not worth a long wait.
    try:
        if chain.id.startswith("solana:"):
            return bool((await rpc.call("getBalance", address, {"commitment": "confirmed"}))["value"])
        return any(reply.removeprefix("0x").strip("0") for reply in await rpc.gather(*_signs(address, token)))
    except (RemitError, AttributeError, KeyError, TypeError):
        return None
    finally:
        await rpc.close()


def _signs(address: str, token: Token) -> list[Call]:
    from remit.chains.evm.abi import BALANCE_OF

    methods = ("eth_getTransactionCount", "eth_getBalance", "eth_getCode")
    calls: list[Call] = [(method, [address, "latest"]) for method in methods]
    return calls if token.address == NATIVE else [*calls, BALANCE_OF.eth_call(token.address, address)]
