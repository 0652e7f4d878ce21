"""What a Bulk Data URL asks for."""

import ipaddress
import re
from dataclasses import dataclass

import httpx

from phenorisk.errors import InputError

_PARTS = re.compile(r"(?P<base>.*?)(?P<level>/Patient|/Group/[^/$]+)?(?:/\$export)?/*")
# Each of these gives part of a record, which would be scored as the whole.
_PARTIAL = ("_since", "_until", "_elements")


@dataclass(frozen=True)
class Address:
    base: str
    kick_off: httpx.URL


def address(text: str) -> Address:
    """From a server's base, a Group on it, or either with `/$export` and parameters."""
    url = safe_url(text.strip())
    if url.userinfo:
        raise InputError(
            "The Bulk Data URL has a user or password in it. Set bulk_client_id and bulk_key_file."
        )
    for name in _PARTIAL:
        if name in url.params:
            raise InputError(f"The Bulk Data URL has {name}, but a score needs each patient's whole record.")
    parts = _PARTS.fullmatch(url.path)
    assert parts
    base = url.copy_with(path=parts["base"] or "/", query=None, fragment=None)
    return Address(
        str(base).rstrip("/"), url.copy_with(path=f"{parts['base']}{parts['level'] or ''}/$export")
    )


def safe_url(text: str, relative_to: httpx.URL | None = None) -> httpx.URL:
    """Records and tokens leave the machine only over TLS."""
    try:
        url = relative_to.join(text) if relative_to else httpx.URL(text)
        if url.host and not 0 <= (url.port or 0) < 2**16:
            raise ValueError
    except (httpx.InvalidURL, ValueError):
        raise InputError(
            "A Bulk Data URL cannot be read. Write it like https://ehr.example.org/fhir."
        ) from None
    # Nor may a server elsewhere send us to the plain services of this machine.
    may_be_plain = _is_loopback(url.host) and (not relative_to or _is_loopback(relative_to.host))
    if not url.host or not (url.scheme == "https" or (url.scheme == "http" and may_be_plain)):
        raise InputError(f"Bulk Data needs an https:// URL, unlike the one for {url.host or 'this server'}.")
    return url


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.netloc) == (other.scheme, other.netloc)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
