"""Sellers' URLs, the hosts that the policy lists, and which addresses are the public Internet's. Pure."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

MAX_URL_CHARS = 2000

_ENDS_IN_IPV4 = tuple(map(ip_network, ("::/96", "::ffff:0:0/96", "64:ff9b::/96")))
_NAME_CHARS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-_.:")


def check_url(typed: str) -> str:
    """A URL in the one spelling that is shown, compared and fetched: ASCII, and without a fragment."""
    try:
        url = URL(typed.strip()).with_fragment(None)
        host = _host(url)
        is_http = bool(url.scheme in ("http", "https") and url.port and host and set(host) <= _NAME_CHARS)
    except ValueError:
        is_http = False
    if not is_http:
        raise ValueError("should start with https://, and name a host")
    if url.raw_user is not None or url.raw_password is not None:
        raise ValueError("should have no user or password in it")
    if len(text := str(url)) > MAX_URL_CHARS:
        raise ValueError(f"has more than {MAX_URL_CHARS} characters")
    return text


def check_host(typed: str) -> str:
    """An entry of `policy.hosts`: a name or an address. With a port, it lists only that port."""
    text = typed.strip()
    with suppress(ValueError):
        text = f"[{IPv6Address(text)}]"
    with suppress(ValueError):
        url = URL(text if "://" in text else f"//{text}")
        if check_url(str(url.with_scheme("https"))) and url.raw_path_qs == "/":
            return url.raw_authority.lower()
    raise ValueError('should be a host like "api.example.com", with no path or wildcard')


def host_of(url: str) -> str:
    return URL(url).raw_authority


def is_listed(url: str, hosts: Sequence[str]) -> bool:
    return _lists(hosts, _host(parsed := URL(url)), parsed.port)


def lists_private(url: str, address: str, hosts: Sequence[str]) -> bool:
    """Whether a URL may lead to this private address. A listed name is not enough: a seller sets its DNS."""
    if _host(parsed := URL(url)) == "localhost" and is_listed(url, hosts):
        return ip_address(address).is_loopback
    return _lists(hosts, str(ip_address(address)), parsed.port)


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        carries_ipv4 = any(ip in network for network in _ENDS_IN_IPV4)
        ip = IPv4Address(ip.packed[-4:]) if carries_ipv4 else ip.sixtofour or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False))


def _host(url: URL) -> str:
    return (url.raw_host or "").rstrip(".")


def _lists(hosts: Sequence[str], host: str, port: int | None) -> bool:
    entries = (URL(f"//{each}") for each in hosts)
    return any(_host(each) == host and each.explicit_port in (None, port) for each in entries)
