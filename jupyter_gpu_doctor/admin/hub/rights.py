"""What the token may do. A list that its scopes have cut short must not pass for the whole."""

from typing import NamedTuple

from ... import DoctorError
from ...model.text import agree, listed
from .api import Hub

# Each needed scope, and those that include it.
_NEEDED = {
    "list:users": ("users", "admin:users"),
    "read:servers": ("servers", "admin:servers"),
    "access:servers": (),
}
_HARMLESS = ("read:", "list:", "access:", "users:activity")
ROLE = f"A sweep needs a role with {listed(_NEEDED)}."


def lacking(*scopes: str) -> DoctorError:
    return DoctorError(
        f"The token lacks the {agree(scopes, 'scope', 'scopes')} {listed(scopes)}. {ROLE}"
    )


class Rights(NamedTuple):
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


async def of(hub: Hub) -> Rights:
    answer = await hub.get("user")
    if answer.status in (401, 403):
        raise DoctorError(
            f"The hub at {hub.address} does not accept the token ({answer.status}): "
            "it is invalid, expired or revoked, or is another hub's."
        )
    scopes, name = answer.field("scopes"), answer.field("name")
    if answer.status != 200 and hub.major_version not in (None, 0, 1) and answer.status != 404:
        raise DoctorError(f"The hub answers {answer.status} when asked for the token's scopes.")
    known = isinstance(scopes, list) and all(isinstance(scope, str) for scope in scopes)
    # JupyterHub 2 ignores the scopes asked for, and would give a new token all of its owner's.
    makes_passes = answer.field("kind") == "user" and (hub.major_version or 0) >= 3
    rights = Rights(scopes if known else None, str(name) if makes_passes else None)
    if missing := [scope for scope in _NEEDED if not rights.filters(scope)]:
        raise lacking(*missing)
    return rights
