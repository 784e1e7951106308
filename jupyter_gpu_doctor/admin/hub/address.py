"""The hub's address, from what people paste, and which other addresses belong to it."""

import ipaddress
import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from ... import DoctorError

_PORTS = {"http": 80, "https": 443}
_PAGES = ("hub", "user", "user-redirect", "services")  # what follows a hub's base_url
_HOST = re.compile(r"[a-z0-9_~.-]+|[0-9a-f:.]+")
_EXAMPLE = "such as https://hub.example.org"


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str  # it ends in a slash

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}{self.path}"

    @property
    def is_local(self) -> bool:
        number = _ip(self.host)
        return number.is_loopback if number else f".{self.host}".endswith(".localhost")

    def server_at(self, url: str) -> "Address | None":
        """None unless it is the hub's own: the same origin, or a subdomain, under base_url."""
        try:
            found = _parsed(url) if "://" in url else self._replace(path=_path(url))
        except ValueError:
            return None
        below = not _ip(self.host) and found.host.endswith(f".{self.host}")
        same_way = (found.scheme, found.port) == (self.scheme, self.port)
        inside = found.path.startswith(self.path)
        return found if same_way and inside and (below or found.host == self.host) else None


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _path(text: str) -> str:
    if text[:1] not in ("", "/") or text[:2] == "//" or ".." in unquote(text).split("/"):
        raise ValueError("no plain path")
    return quote(text.rstrip("/"), safe="/%@~+=,:") + "/"


def _parsed(url: str) -> Address:
    """Credentials, the query and the fragment are left behind."""
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna").decode()
    if parts.scheme not in _PORTS or not _HOST.fullmatch(host):
        raise ValueError("no web address")
    path = _path(re.sub("/+", "/", parts.path))
    return Address(parts.scheme, host, parts.port or _PORTS[parts.scheme], path)


def candidates(url: str) -> list[Address]:
    """Where base_url may end, shortest first, so that a user's server cannot pose as the hub."""
    url = url.strip().strip("<>")
    scheme = re.match(r"([A-Za-z][\w+.-]{0,15})://", url)
    if scheme and scheme[1].lower() not in _PORTS:
        raise DoctorError(f"The hub's URL must begin with https:// or http://, not {scheme[0]}.")
    try:
        given = _parsed(url if scheme else f"https://{url}")
        if not scheme and given.is_local:
            given = _parsed(f"http://{url}")
    except ValueError:  # it is not repeated, since it may hold a password
        raise DoctorError(
            f"The hub's URL has a malformed host, port or path. Give one {_EXAMPLE}."
        ) from None
    words = given.path.split("/")
    paths = ["/".join([*words[:at], ""]) for at, word in enumerate(words) if word in _PAGES]
    # Below /user/ only a user's server could answer.
    return [given._replace(path=p) for p in [*paths, given.path] if "/user/" not in p[:-1]]


def has_secret(url: str) -> bool:
    return bool(re.search(r"^(\w+://)?[^/]*@|[?&]token=", url.strip()))
