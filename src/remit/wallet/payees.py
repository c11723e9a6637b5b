"""What a person should know about a recipient that the owner has not listed. None of it refuses."""

from collections.abc import Sequence

from remit.chains.config import Chain, Token
from remit.chains.rpc import Call, Rpc
from remit.protocol import NATIVE
from remit.protocol.formats import same_address
from remit.wallet.contacts import Contacts, looks_like
from remit.wallet.plans import Order, Plan


async def warn_of_recipient(
    chain: Chain, order: Order, plan: Plan, contacts: Contacts, recipients: Sequence[str]
) -> Plan:
    """The plan, with any warnings added. The wallet itself and the policy's `recipients` cost no request."""
    to, listed = order.recipient, contacts.resolve(recipients, chain)
    if any(same_address(to, each) for each in (order.account, *listed)):
        return plan
    warnings = []
    known = {
        **dict.fromkeys(listed, "a listed recipient"),
        **{address: f"the contact {name}" for name, address in contacts.on(chain).items()},
        order.account: "this wallet",
    }
    twin = next((address for address in known if looks_like(to, address)), None)
    if twin and contacts.name_of(to, chain) is None:
        warnings.append(f"the recipient looks like {known[twin]}, {twin}, but is another address")
    # On Solana, a token that arrives without rent has found the recipient's token account.
    has_account = chain.id.startswith("solana:") and order.token_out.address != NATIVE and not plan.rent
    if not (has_account or await _has_been_used(chain, to, order.token_out)):
        warnings.append(f"the recipient shows no sign of use on {chain.name}; check the address and chain")
    return plan.changed(warnings=(*plan.warnings, *warnings))


async def _has_been_used(chain: Chain, address: str, token: Token) -> bool:
    """Whether an address has a nonce, code or a balance. A mistyped one almost never has."""
    async with Rpc(chain.rpc) as rpc:
        if chain.id.startswith("solana:"):
            return bool((await rpc.call("getBalance", address, {"commitment": "confirmed"}))["value"])
        replies = await rpc.batch(*_signs_of_use(address, token))
    return any(isinstance(reply, str) and reply.removeprefix("0x").strip("0") for reply in replies)


def _signs_of_use(address: str, token: Token) -> list[Call]:
    from remit.chains.evm.abi import BALANCE_OF

    methods = ("eth_getTransactionCount", "eth_getBalance", "eth_getCode")
    calls: list[Call] = [(method, [address, "latest"]) for method in methods]
    return calls if token.address == NATIVE else [*calls, BALANCE_OF.eth_call(token.address, address)]
