"""From what people type, like `50 USDC WETH`, to intents, by the wallet's own token list."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Unpack

from remit.actions.recipients import read_recipient
from remit.protocol import ConfigError, ProtocolError, SwapIntent, TextIntent, TransferIntent
from remit.protocol.formats import printable
from remit.protocol.intents import IntentOptions
from remit.wallet.directory import Directory, Holder

DEFAULT_SLIPPAGE = Decimal("0.5")
_UNITS = {
    ("s", "sec", "second"): 1,
    ("m", "min", "minute"): 60,
    ("h", "hr", "hour"): 3600,
    ("d", "day"): 86_400,
    ("w", "week"): 7 * 86_400,
}


def ask_intent(
    wallet: Directory, text: str, *, chain: str | None = None, **options: Unpack[IntentOptions]
) -> TextIntent:
    """Bidders are told one address: on `chain`, on the chain that the text names, or on the default one."""
    words = set(re.findall(r"[\w-]+", text.casefold()))

    def fit(account: Holder) -> tuple[bool, int, bool]:
        on = account.chain
        symbols = {token.symbol.casefold() for token in (on.native, *on.tokens)}
        return on.name.casefold() in words, len(symbols & words), on.name == wallet.default_chain

    account = wallet.account(chain) if chain else max(wallet.accounts, key=fit, default=None)
    options["user"] = account.user if account else None
    return TextIntent.of(text, **options)


def swap_intent(
    wallet: Directory,
    amount: str,
    sell: str,
    buy: str,
    *,
    chain: str | None = None,
    slippage: Decimal | str | None = None,
    min_out: str | None = None,
    dex: str | None = None,
    **options: Unpack[IntentOptions],
) -> SwapIntent:
    """Amounts are whole tokens, like "2.5". `chain` is needed only where several list both tokens."""
    account = _account(wallet, wallet.accounts, chain, sell, buy)
    sold, bought = account.chain.token(sell), account.chain.token(buy)
    options["user"] = account.user
    try:
        least = None if min_out is None else bought.units(min_out)
    except ProtocolError as error:
        raise error.about("min_out") from None
    return SwapIntent.of(
        sold.address,
        bought.address,
        sold.units(amount),
        slippage=min(DEFAULT_SLIPPAGE, wallet.policy.max_slippage) if slippage is None else slippage,
        min_amount_out=least,
        dex=dex,
        **options,
    )


def send_intent(
    wallet: Directory,
    amount: str,
    token: str,
    to: str,
    *,
    chain: str | None = None,
    **options: Unpack[IntentOptions],
) -> TransferIntent:
    """`to` is a contact or an address, and only the chains where it can be paid are considered."""
    addresses = read_recipient(wallet, to, chain)
    account = _account(
        wallet, [each for each in wallet.accounts if each.chain.name in addresses], chain, token
    )
    sent = account.chain.token(token)
    options["user"] = account.user
    return TransferIntent.of(sent.address, sent.units(amount), addresses[account.chain.name], **options)


def duration_s(text: str, field: str) -> float:
    """A time like 90m, 12h, 7d or 2 weeks, in seconds."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([a-z]+?)s?", text.strip().lower())
    for names, seconds in _UNITS.items():
        if match and match[2] in names and float(match[1]):
            return float(match[1]) * seconds
    raise ProtocolError("should be a time like 90m, 12h or 7d", field=field)


def _account(wallet: Directory, among: Sequence[Holder], chain: str | None, *tokens: str) -> Holder:
    if chain is not None:
        return wallet.account(chain)
    chains = {account.chain.name: account.chain for account in among}
    names, misses = [], []
    for name, each in chains.items():
        try:
            for token in tokens:
                each.token(token)
            names.append(name)
        except ConfigError as miss:
            misses.append(miss.message)
    if not names:
        raise ConfigError(". ".join(misses) or "no chain is configured", code="unknown_token")
    if wallet.default_chain in names:
        return wallet.account(wallet.default_chain)
    if len(names) > 1:
        wanted = printable(" and ".join(tokens), 100)
        raise ConfigError(
            f"{' and '.join(names)} each list {wanted}; say which chain, or set default_chain",
            code="ambiguous_chain",
        )
    return wallet.account(names[0])
