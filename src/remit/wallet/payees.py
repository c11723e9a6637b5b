"""What a person should know about a recipient that the owner has not listed. None of it refuses."""

from collections.abc import Sequence

from remit.protocol import NATIVE
from remit.protocol.formats import same_address
from remit.wallet.accounts import Account
from remit.wallet.contacts import Contacts, looks_like
from remit.wallet.plans import Order, Plan


async def warn_of_recipient(
    account: Account, order: Order, plan: Plan, contacts: Contacts, recipients: Sequence[str]
) -> Plan:
    """The plan, with any warnings added. The wallet itself and the policy's `recipients` cost no request."""
    chain = account.chain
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
    if not (has_account or await account.driver.has_been_used(to, order.token_out)):
        warnings.append(f"the recipient shows no sign of use on {chain.name}; check the address and chain")
    return plan.changed(warnings=(*plan.warnings, *warnings))
