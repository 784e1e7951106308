"""The hub's REST API: finding it, what the token may do there, and its active servers."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

from ... import DoctorError
from ...model.redaction import HIDDEN
from ...model.text import agree, listed
from .. import activity
from .address import Address
from .client import Answer, Client, NoAnswer

_MAX_ANSWER = 64 << 20  # before JupyterHub 2, one answer lists every user
_PASS_SECONDS = 900


@dataclass(frozen=True)
class Hub:
    address: Address
    major_version: int | None
    client: Client
    token: str = field(repr=False)

    async def get(self, route: str, **accept: str) -> Answer:
        try:
            return await self.client.ask(self._url(route), self.token, **accept)
        except NoAnswer as reason:
            raise DoctorError(f"The hub at {self.address} failed: {reason}.") from None

    def hidden(self, text: str) -> str:
        return text.replace(self.token, HIDDEN)

    async def spawner(self) -> str | None:
        """Its class, with the module."""
        with suppress(DoctorError, TypeError, KeyError):
            name = (await self.get("info")).field("spawner")["class"]
            if re.fullmatch(r"[\w.]{1,200}", name, re.ASCII) and self.token not in name:
                return str(name)
        return None

    @asynccontextmanager
    async def pass_for(self, owner: str | None, scope: str) -> AsyncIterator[str | None]:
        """A token of `owner` that has this scope alone, for as long as it is needed."""
        route, made = self._url(f"users/{quote(owner or '', safe='@')}/tokens"), None
        wanted = {"scopes": [scope], "expires_in": _PASS_SECONDS, "note": "jupyter gpudoctor hub"}
        if owner:
            with suppress(NoAnswer):
                made = await self.client.ask(route, self.token, "POST", wanted)
        token, number = (made.field("token"), made.field("id")) if made else (None, None)
        if not (isinstance(token, str) and token and isinstance(number, str)):
            yield None
            return
        try:
            yield token
        finally:
            with suppress(NoAnswer):
                await self.client.ask(f"{route}/{quote(number, safe='')}", self.token, "DELETE")

    def _url(self, route: str) -> str:
        return f"{self.address}hub/api/{route}"


async def connect(addresses: list[Address], token: str, seconds: float) -> Hub:
    """The token is not sent until the address has answered as a hub does."""
    client, answers = Client(seconds, _MAX_ANSWER), []
    try:
        for address in addresses:
            answers.append(await client.ask(f"{address}hub/api/", None))
            version = answers[-1].field("version") if answers[-1].status == 200 else None
            if isinstance(version, str):
                major = re.match(r"\d{1,4}", version)
                return Hub(address, int(major[0]) if major else None, client, token)
        for address, answer in zip(addresses, answers, strict=True):
            if answer.status in (401, 403, 404) and await _guards_users(client, address, answer):
                return Hub(address, None, client, token)
    except NoAnswer as reason:
        proxied = any(name.lower() == f"{address.scheme}_proxy" for name in os.environ)
        proxied &= not address.is_local
        direct = " No proxy from the environment is used." if proxied else ""
        raise DoctorError(f"The hub at {address} cannot be reached: {reason}.{direct}") from None
    raise DoctorError(_no_hub(addresses[0], answers[0]).replace(token, HIDDEN))


async def _guards_users(client: Client, address: Address, root: Answer) -> bool:
    """For a hub that keeps its version to itself."""
    answer = await client.ask(f"{address}hub/api/users", None)
    like_a_hub = root.status == 404 or isinstance(answer.field("message"), str)
    return answer.status in (401, 403) and like_a_hub


def _no_hub(address: Address, answer: Answer) -> str:
    url = f"{address}hub/api/"
    if answer.is_redirect:
        return (
            f"{url} redirects to {_destination(url, answer)}, and no redirect is followed. "
            "If that is the hub, give its address."
        )
    if answer.status in (401, 403, 407):
        return f"Something in front of the hub wants its own login: {url} answers {answer.said}."
    if answer.status == 429 or answer.status >= 500:
        return f"The hub is down, starting or overloaded: {url} answers {answer.said}."
    what = "with something other than a hub's version" if answer.status == 200 else answer.said
    return (
        f"No JupyterHub is at {address}: {url} answers {what}. "
        "Give the address of the hub's home page, with any prefix before /hub/."
    )


def _destination(url: str, answer: Answer) -> str:
    with suppress(ValueError):
        place = urljoin(url, answer.headers.get("Location", ""))
        return re.sub(r"(?<=://)[^/]*@|[?#].*", "", place)
    return "a malformed address"


# Each needed scope, and those that include it.
_NEEDED = {
    "list:users": ("users", "admin:users"),
    "read:servers": ("servers", "admin:servers"),
    "access:servers": (),
}
_HARMLESS = ("read:", "list:", "access:", "users:activity")
ROLE = f"A sweep needs a role with {listed(_NEEDED)}."


class MissingScope(DoctorError):
    pass


def lacking(*scopes: str) -> MissingScope:
    return MissingScope(
        f"The token lacks the {agree(scopes, 'scope', 'scopes')} {listed(scopes)}. {ROLE}"
    )


class Rights(NamedTuple):
    """What the token may do. A list that its scopes have cut short must not pass for the whole."""

    scopes: list[str] | None  # None where the hub does not say, as before JupyterHub 2
    user: str | None  # None for a service

    def filters(self, scope: str) -> list[str]:
        """Such as "group=class"; an empty one stands for everyone."""
        if self.scopes is None:
            return [""]
        held = (text.partition("!") for text in self.scopes)
        return [limit for name, _, limit in held if name in (scope, *_NEEDED.get(scope, ()))]

    @property
    def narrowed(self) -> list[str]:
        partial = [scope for scope in _NEEDED if "" not in self.filters(scope)]
        return [f"{scope}!{limit}" for scope in partial for limit in self.filters(scope)]

    @property
    def surplus(self) -> list[str]:
        """Scopes with which a thief could change the hub."""
        broad = (s for s in self.scopes or () if "!" not in s or s.startswith("tokens!"))
        return [scope for scope in broad if not scope.startswith(_HARMLESS)]

    @property
    def pass_owner(self) -> str | None:
        """The user in whose name this token may make narrower ones."""
        may = self.scopes and {"", f"user={self.user}"} & set(self.filters("tokens"))
        return self.user if may else None

    def may_access(self, user: str, server: str) -> bool:
        """Only the hub knows who is in a group."""
        fitting = ("", f"user={user}", f"server={user}/{server}")
        return any(f in fitting or f.startswith("group=") for f in self.filters("access:servers"))


async def rights_at(hub: Hub) -> Rights:
    answer = await hub.get("user")
    if answer.status in (401, 403):
        raise DoctorError(
            f"The hub at {hub.address} does not accept the token ({answer.said}): "
            "the token is invalid, expired or revoked, or is another hub's."
        )
    scopes, name = answer.field("scopes"), answer.field("name")
    if answer.status != 200 and hub.major_version not in (None, 0, 1) and answer.status != 404:
        raise DoctorError(f"The hub answers {answer.said} when asked for the token's scopes.")
    known = isinstance(scopes, list) and all(isinstance(scope, str) for scope in scopes)
    # JupyterHub 2 ignores the scopes asked for, and would give a new token all of its owner's.
    makes_passes = answer.field("kind") == "user" and (hub.major_version or 0) >= 3
    rights = Rights(scopes if known else None, str(name) if makes_passes else None)
    if missing := [scope for scope in _NEEDED if not rights.filters(scope)]:
        raise lacking(*missing)
    return rights


_PAGED = "application/jupyterhub-pagination+json"
_PAGE = 200
_PASSES = 3
_MAX_PAGES_IN_VAIN = 20


class Server(NamedTuple):
    user: str
    name: str  # empty for the default one
    url: str
    ready: bool
    idle_seconds: float | None


@dataclass
class ServerList:
    users: dict[str, list[Server]] = field(default_factory=dict)
    withheld: int = 0  # users whose servers were left out of the answer
    gap: str | None = None  # why servers may be missing

    @property
    def servers(self) -> list[Server]:
        return [server for servers in self.users.values() for server in servers]


async def servers_at(hub: Hub) -> ServerList:
    """Page by page, while users come and go."""
    listing = ServerList()
    for _ in range(_PASSES):
        try:
            if await _read_through(hub, listing):
                return listing
        except DoctorError as error:
            if not listing.users:
                raise
            listing.gap = f"The list of users is cut short. {error}"
            return listing
    listing.gap = "The list of users kept changing while it was read, so some may be missing."
    return listing


async def _read_through(hub: Hub, listing: ServerList) -> bool:
    """A server that stops moves every later user up. So pages overlap, and False means a slip."""
    offset, overlap, in_vain, steady, last_total = 0, 0, 0, True, 0
    seen: set[str] = set()
    while True:
        users, paging, now = await _page(hub, offset)
        names = {user["name"] for user in users}
        total = paging.get("total") if paging else None
        total = total if isinstance(total, int) else last_total
        steady &= (not overlap or bool(names & seen)) and last_total - total <= overlap
        in_vain = 0 if names - seen else in_vain + 1
        for user in users:
            if user["name"] not in listing.users:
                listing.withheld += _is_withheld(hub, user)
            listing.users[user["name"]] = _servers(user, now)
        seen |= names
        # A plain list does not say whether it is whole, and an old hub ignores the offset.
        at_the_end = in_vain > 0 if paging is None else not paging.get("next")
        if at_the_end:
            return steady
        following = _offset_of(paging["next"]) if paging else offset + len(users)
        if following <= offset or in_vain > _MAX_PAGES_IN_VAIN:
            raise DoctorError("The hub's pages go round in a circle.")
        step = following - offset
        overlap = max(step // 10, 1) if min(step, len(users)) > 1 else 0
        offset, last_total = following - overlap, total


def _offset_of(following: Any) -> int:
    offset = following.get("offset") if isinstance(following, dict) else None
    return offset if isinstance(offset, int) else 0


async def _page(
    hub: Hub, offset: int
) -> tuple[list[dict[str, Any]], dict[str, Any] | None, datetime]:
    answer = await hub.get(f"users?state=active&offset={offset}&limit={_PAGE}", accept=_PAGED)
    if answer.status == 403 and hub.major_version in (0, 1):
        raise DoctorError("The token is not an admin's, which JupyterHub needs before version 2.")
    if answer.status == 403 and "scope" in str(answer.field("message")):
        raise lacking("list:users")
    if answer.status in (401, 403):
        raise MissingScope(
            f"The hub refuses to list its users ({answer.said}): "
            "the token is invalid, or lacks the scope list:users."
        )
    if answer.status != 200:
        redirect = ", a redirect, which is not followed" if answer.is_redirect else ""
        raise DoctorError(f"Asked for its users, the hub answers {answer.said}{redirect}.")
    content = answer.json()
    page: dict[str, Any] = content if isinstance(content, dict) else {"items": content}
    users, paging = page.get("items"), page.get("_pagination")
    if not (
        isinstance(users, list) and isinstance(paging, dict | None) and all(map(_is_user, users))
    ):
        raise DoctorError("Asked for its users, the hub sends something other than a list.")
    return users, paging, time_of(answer)


def _is_user(user: Any) -> bool:
    return isinstance(user, dict) and isinstance(user.get("name"), str)


def _is_withheld(hub: Hub, user: dict[str, Any]) -> bool:
    has_scopes = hub.major_version not in (None, 0, 1)
    return "servers" not in user and (has_scopes or "server" not in user)


def _servers(user: dict[str, Any], now: datetime) -> list[Server]:
    models = user.get("servers")
    if not models:  # an old hub without named servers has only these fields
        active = user.get("server") or user.get("pending")
        only = {name: user.get(name) for name in ("pending", "last_activity")}
        models = {"": only | {"url": user.get("server")}} if active else {}
    found = []
    for name, model in (models if isinstance(models, dict) else {"": None}).items():
        model = model if isinstance(model, dict) else {}
        url, pending = model.get("url"), model.get("pending")
        if pending or model.get("ready", True):
            url, idle = url if isinstance(url, str) else "", _idle_seconds(model, now)
            found.append(Server(user["name"], name, url, not pending, idle))
    return found


def time_of(answer: Answer) -> datetime:
    """By the hub's clock, from which ours may differ."""
    with suppress(ValueError, OverflowError):
        return activity.aware(parsedate_to_datetime(answer.headers.get("Date", "")))
    return datetime.now(timezone.utc)


def _idle_seconds(server: dict[str, Any], now: datetime) -> float | None:
    """By the hub's record, which is the one that a culler reads. None where it does not say."""
    return activity.seconds_since(server.get("last_activity") or server.get("started"), now)
