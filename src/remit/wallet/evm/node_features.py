"""Tries the parts of eth_simulateV1 that the wallet's checks rely on."""

from remit.chains.evm.abi import ZERO_ADDRESS, unhex, words
from remit.chains.rpc import Rpc, RpcError

_COUNTER = "0x" + b"remit call counter..".hex()
# Adds one to storage slot 0, writes an empty log, and returns the count.
_COUNTER_CODE = "0x6000546001018060005560005260006000a060206000f3"


async def missing_features(rpc: Rpc, block: str) -> list[str]:
    """What the node gets wrong. The third call has gas to start, and too little to finish."""
    calls = [{"from": ZERO_ADDRESS, "to": _COUNTER, "gas": hex(gas)} for gas in (500_000, 500_000, 22_000)]
    bundle = {"stateOverrides": {_COUNTER: {"code": _COUNTER_CODE}}, "calls": calls}
    (reply,) = await rpc.batch(
        ("eth_simulateV1", [{"blockStateCalls": [bundle], "validation": False}, block])
    )
    if isinstance(reply, RpcError):
        flaws = [f"fails at a numbered block ({reply.message})"]
    else:
        try:
            _, second, starved = reply[0]["calls"]
            works = {
                "does not carry state from call to call": words(unhex(second["returnData"])) == [2],
                "returns no logs": bool(second.get("logs")),
                "ignores a call's gas limit": int(starved["status"], 16) == 0,
            }
        except (LookupError, TypeError, ValueError):
            works = {"does not answer in the standard form": False}
        flaws = [flaw for flaw, fine in works.items() if not fine]
    return [f"the node's eth_simulateV1 {flaw}; set `rpc` to another node" for flaw in flaws]
