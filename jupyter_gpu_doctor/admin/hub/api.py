"""The hub's REST API: finding it, and asking it."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import quote, urljoin

from ... import DoctorError
from ...model.redaction import HIDDEN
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


async def found(addresses: list[Address], token: str, seconds: float) -> Hub:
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
        direct = " No proxy from the environment is used." * (proxied and not address.is_local)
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
        return f"{url} answers {answer.status}: something in front of the hub wants its own login."
    if answer.status == 429 or answer.status >= 500:
        return f"{url} answers {answer.status}: the hub is down, starting or overloaded."
    what = "with something else than a hub's version" if answer.status == 200 else answer.status
    return (
        f"No JupyterHub is at {address}: {url} answers {what}. "
        "Give the address of the hub's home page, with any prefix before /hub/."
    )


def _destination(url: str, answer: Answer) -> str:
    with suppress(ValueError):
        place = urljoin(url, answer.headers.get("Location", ""))
        return re.sub(r"(?<=://)[^/]*@|[?#].*", "", place)
    return "a malformed address"
