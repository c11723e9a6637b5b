"""From what people type, like `50 USDC WETH`, to intents, by the wallet's own token list."""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Unpack

from remit.actions.recipients import read_recipient
from remit.chains.evm.bridges import routes
from remit.protocol import (
    BridgeIntent,
    ConfigError,
    Intent,
    ProtocolError,
    SwapIntent,
    TextIntent,
    TransferIntent,
    format_amount,
)
from remit.protocol.formats import printable
from remit.protocol.intents import IntentOptions
from remit.protocol.wire import load_json
from remit.wallet.directory import Directory, Holder
from remit.wallet.kinds.pay import PayKind, Purchase

DEFAULT_SLIPPAGE = Decimal("0.5")
DEFAULT_TOKEN = "USDC"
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


def bridge_intent(
    wallet: Directory,
    amount: str,
    token: str,
    to: str,
    *,
    from_: str | None = None,
    min_out: str | None = None,
    bridge: str | None = None,
    **options: Unpack[IntentOptions],
) -> BridgeIntent:
    """`from_` and `to` are chains. `from_` is needed only where several others list the token."""
    destination = wallet.account(to).chain
    others = [a for a in wallet.accounts if a.chain.id.startswith("eip155:") and a.chain.id != destination.id]
    if not (others or from_):
        raise ConfigError(f"this wallet has no EVM chain to bridge to {destination.name} from")
    account = _account(wallet, others, from_, token)
    sent, least = account.chain.token(token), None
    if min_out is not None:
        found = routes(account.chain, destination, sent.address)
        try:
            least = (found[0].arriving if found else destination.token(sent.symbol)).units(min_out)
        except ProtocolError as error:
            raise error.about("min_out") from None
    options["user"] = account.user
    return BridgeIntent.of(
        sent.address, sent.units(amount), destination.id, min_amount_out=least, bridge=bridge, **options
    )


def pay_intent(
    wallet: Directory,
    url: str,
    max: str | Decimal,
    *,
    token: str | None = None,
    chain: str | None = None,
    data: str | bytes | None = None,
    method: str | None = None,
    content_type: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Intent:
    """`max` is in whole tokens, and may name its token: "0.05 USDC". The seller chooses among the chains."""
    amount, _, unit = (f"{max:f}" if isinstance(max, Decimal) else str(max)).strip().partition(" ")
    if token and unit and unit.strip().casefold() != token.casefold():
        raise ProtocolError(f"is in another token than {printable(token, 60)}", field="max")
    token, only = token or unit.strip() or DEFAULT_TOKEN, wallet.account(chain).chain if chain else None
    if not (among := [each for each in ([only] if only else wallet.chains) if each.has_token(token)]):
        where = only.name if only else "this wallet"
        raise ConfigError(
            f"{where} lists no token {printable(token, 60)} to pay a seller in", code="unknown_token"
        )
    paid_in = among[0].token(token)
    try:
        most = format_amount(paid_in.units(amount), paid_in.decimals)
    except ProtocolError as error:
        raise error.about("max") from None
    if not isinstance(data, str | bytes | None):
        raise ProtocolError("should be text or bytes; for JSON, use json.dumps", field="data")
    body = (data or "").encode(errors="surrogateescape") if not isinstance(data, bytes) else data
    sent = {name.lower(): value for name, value in (headers or {}).items()}
    if content_type or (body and "content-type" not in sent):
        sent["content-type"] = content_type or _type_of(body)
    asked = Purchase(
        method=(method or ("POST" if body else "GET")).upper(),
        url=url,
        body=base64.b64encode(body).decode(),
        headers=sent,
        max=most,
        token=paid_in.symbol,
        chain=only and only.id,
    )
    return Intent.custom(PayKind().capability, asked.to_dict())


def _do_intent(wallet: Directory, words: str, **options: Unpack[IntentOptions]) -> Intent:
    from remit.actions.steps import plan_intent  # A plan's steps are requests, which this module reads.

    return plan_intent(wallet, words, **options)


MAKERS: Mapping[str, Callable[..., Intent]] = {
    "ask": ask_intent,
    "swap": swap_intent,
    "send": send_intent,
    "bridge": bridge_intent,
    "pay": pay_intent,
    "do": _do_intent,
}
"""By the name of the request. Each takes the request's fields as its arguments."""


def _type_of(body: bytes) -> str:
    try:
        load_json(body)
    except ProtocolError:
        return "text/plain; charset=utf-8"
    return "application/json"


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
