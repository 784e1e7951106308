"""The hub's active servers, page by page, while users come and go."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ... import DoctorError
from . import activity, rights
from .api import Hub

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
class Listing:
    users: dict[str, list[Server]] = field(default_factory=dict)
    withheld: int = 0  # users whose servers were left out of the answer
    gap: str | None = None  # why servers may be missing

    @property
    def servers(self) -> list[Server]:
        return [server for servers in self.users.values() for server in servers]


async def of(hub: Hub) -> Listing:
    listing = Listing()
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


async def _read_through(hub: Hub, listing: Listing) -> bool:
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
        raise rights.lacking("list:users")
    if answer.status in (401, 403):
        raise DoctorError(
            f"The hub refuses to list its users ({answer.status}): "
            "the token is invalid, or lacks the scope list:users."
        )
    if answer.status != 200:
        redirect = ", a redirect, which is not followed" * answer.is_redirect
        raise DoctorError(f"Asked for its users, the hub answers {answer.status}{redirect}.")
    content = answer.json()
    page: dict[str, Any] = content if isinstance(content, dict) else {"items": content}
    users, paging = page.get("items"), page.get("_pagination")
    if not (
        isinstance(users, list) and isinstance(paging, dict | None) and all(map(_is_user, users))
    ):
        raise DoctorError("Asked for its users, the hub sends something else than a list of them.")
    return users, paging, activity.time_of(answer)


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
            url, idle = url if isinstance(url, str) else "", activity.idle_seconds(model, now)
            found.append(Server(user["name"], name, url, not pending, idle))
    return found
