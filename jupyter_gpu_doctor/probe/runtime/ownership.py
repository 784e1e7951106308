"""Who can change what a path leads to. Nothing inside another user's folder is looked at."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Collection, Iterable, Iterator

from . import files

if TYPE_CHECKING:
    from ...model.facts import Outsider

OURS_ON_WINDOWS, OTHERS_ON_WINDOWS = 1, -1
_MAX_STEPS = 200
_FIRST_ORDINARY_GID = 1000  # a directory service need not list who is in a group from here on


def outsider(path: str, users: Collection[int], lasting: bool = False) -> Outsider | None:
    """The first place on the way, links included, that anyone but these users can change.

    A folder such as /tmp protects what is in it, though not beyond a reboot, so not if `lasting`.
    """
    with suppress(OSError):
        for place, found in _on_the_way_to(path):
            other = _outsider_at(place, found, users)
            if other and (lasting or other["uid"] is not None or not found.st_mode & stat.S_ISVTX):
                return other
    return None


def outsider_in(folder: str, names: Iterable[str], users: Collection[int]) -> Outsider | None:
    """For a folder that is searched for code: anyone who can add a file, or change one of these."""
    if sys.platform == "win32":
        from .windows_owners import outsider_among

        return outsider_among(folder, names)
    other = outsider(folder, users)
    if other:
        return other
    real = os.path.realpath(folder)
    while not os.path.lexists(real):  # whoever may write above it can make it
        real = os.path.dirname(real)
    other = _outsider_at(real, os.lstat(real), users)
    for path in () if other else (os.path.join(folder, name) for name in names):
        with suppress(OSError):
            found = os.lstat(path)
            is_link = stat.S_ISLNK(found.st_mode)
            other = outsider(path, users) if is_link else _outsider_at(path, found, users)
        if other:
            break
    return other


def outsider_among_all(folder: str, users: Collection[int]) -> Outsider | None:
    on_the_way = None if sys.platform == "win32" else outsider(folder, users)
    return on_the_way or outsider_in(folder, files.names_in(folder), users)


def own_uid() -> int:
    """Windows has no such numbers, and there they only tell this user from all others."""
    return OURS_ON_WINDOWS if sys.platform == "win32" else os.geteuid()


def is_vouched_for(path: str, trees: Iterable[str]) -> bool:
    """Whether it lies in one of the site's software trees, and in no folder there open to all."""
    real = os.path.realpath(path)
    for top in (os.path.join(os.path.realpath(tree), "") for tree in trees):
        if (real + os.sep).startswith(top):
            with suppress(OSError):
                inside = (it for place, it in _on_the_way_to(real) if len(place) >= len(top) - 1)
                return not any(found.st_mode & stat.S_IWOTH for found in inside)
    return False


def user_name(uid: int, nameless: str = "uid {}") -> str:
    if sys.platform == "win32":
        return os.getlogin() if uid == OURS_ON_WINDOWS else "another user"
    import pwd

    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return nameless.format(uid)


def groups_at_login(uid: int) -> list[int]:
    """The user's own group comes first. One with no account has none."""
    import pwd

    with suppress(KeyError, OSError):
        account = pwd.getpwuid(uid)
        others = os.getgrouplist(account.pw_name, account.pw_gid)
        return sorted(others, key=lambda gid: gid != account.pw_gid)
    return []


def _outsider_at(place: str, found: os.stat_result, users: Collection[int]) -> Outsider | None:
    if found.st_uid not in users:
        return {"place": place, "uid": found.st_uid, "name": user_name(found.st_uid)}
    if not (stat.S_ISDIR(found.st_mode) or stat.S_ISREG(found.st_mode)):
        return None  # the mode of a link or of /dev/null says nothing of what it holds
    if found.st_mode & stat.S_IWOTH:
        name: str | None = "every user"
    elif not found.st_mode & stat.S_IWGRP:
        name = None
    elif has_access_list(place):  # then the group's bits stand for all whom the list names
        name = "those on its access list"
    else:
        name = _shared_group(found.st_gid, frozenset(users))
    return {"place": place, "uid": None, "name": name} if name else None


def has_access_list(path: str) -> bool:
    try:
        return "system.posix_acl_access" in os.listxattr(path)
    except (OSError, AttributeError):
        return False


@lru_cache(64)
def _shared_group(gid: int, users: frozenset[int]) -> str | None:
    """None for a group with nobody else in it, such as the one that most systems give each user."""
    import grp
    import pwd

    try:
        group = grp.getgrgid(gid)
    except KeyError:
        return None if gid in users else f"the group {gid}"
    ours = {user_name(uid) for uid in users}
    if gid < _FIRST_ORDINARY_GID or group.gr_name in ours:
        members = {*group.gr_mem, *(user.pw_name for user in pwd.getpwall() if user.pw_gid == gid)}
        if gid == 0 or members <= ours:
            return None
    return f"the group {group.gr_name}"


def _on_the_way_to(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """From the top down, through links too. Raises OSError where the way ends early."""
    place, ahead = "/", path.split("/")
    for _ in range(_MAX_STEPS):
        if not ahead:
            return
        step = os.path.normpath(os.path.join(place, ahead.pop(0)))
        found = os.lstat(step)
        yield step, found
        if stat.S_ISLNK(found.st_mode):
            link = os.readlink(step)
            place, ahead = "/" if os.path.isabs(link) else place, link.split("/") + ahead
        else:
            place = step
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
