"""What the user asked for, whichever front end they used."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from .. import DoctorError

# With start-up and clean-up, a check answers within 15 s. Windows starts each worker anew.
DEFAULT_TIMEOUT = 60.0 if os.name == "nt" else 13.0
DEEP_TIMEOUT = 240.0  # both sides import a framework
NO_FRAMEWORK = "none"
INSTALL_SWITCH = "GPUDOCTOR_ALLOW_INSTALL"
_MAX_TIMEOUT = 86_400


def may_offer_install() -> bool:
    """By a button. An admin can forbid that."""
    return os.environ.get(INSTALL_SWITCH, "").lower() not in ("0", "false", "no")


class SiteSettings(TypedDict, total=False):
    help_desk: str
    setup: str
    advice: dict[str, str]  # by finding code
    trusted: list[str]  # software trees
    cpu_only: list[str]  # names of kernelspecs
    complaints: list[str]  # sentences on what could not be used


@dataclass(frozen=True)
class Options:
    pid: int | None = None
    kernel: str | None = None
    python: str | None = None
    as_service: bool = False
    setup: str | None = None
    against: str | None = None
    shell: bool = True
    framework: str | None = None
    needs: Sequence[str] = ()
    deep: bool = False
    timeout: float | None = None
    image: bool = False
    env: Sequence[str] = ()  # NAME=VALUE, on top of a service's bare environment
    site: SiteSettings | None = None  # None until they have been read

    def __post_init__(self) -> None:
        targets = [name for name in ("pid", "kernel", "python") if getattr(self, name) is not None]
        if len(targets) > 1:
            raise DoctorError(f"Give one target, not both --{targets[0]} and --{targets[1]}.")
        if self.as_service and self.kernel is None and self.python is None:
            raise DoctorError("--as-service starts something afresh, so it needs --kernel NAME.")
        if self.env and not self.as_service:
            raise DoctorError("--env adds to a service's environment, so it needs --as-service.")
        if not all("=" in pair and pair.partition("=")[0].isidentifier() for pair in self.env):
            raise DoctorError("--env takes NAME=VALUE, such as CUDA_VISIBLE_DEVICES=0.")
        if self.image and self.deep:
            raise DoctorError("--deep uses the GPU, and --image does without one. Give only one.")
        if self.setup is not None and not self.logs_in:
            other = "--against" if self.shell else "--no-shell"
            raise DoctorError(
                f"--setup runs in the shell that is compared, and {other} starts none."
            )
        if self.framework is not None and not self.framework.isidentifier():
            raise DoctorError(
                "--framework takes a package by the name that is imported, such as torch, "
                f"or {NO_FRAMEWORK}; not '{self.framework}'."
            )
        if not (math.isfinite(self.seconds) and 0 < self.seconds <= _MAX_TIMEOUT):
            raise DoctorError(
                f"--timeout takes seconds above 0 and up to a day, not {self.timeout}."
            )

    @property
    def logs_in(self) -> bool:
        return self.shell and self.against is None

    @property
    def settings(self) -> SiteSettings:
        return self.site or {}

    @property
    def shell_setup(self) -> str | None:
        return self.settings.get("setup") if self.setup is None else self.setup

    @property
    def service_variables(self) -> dict[str, str]:
        return dict(pair.partition("=")[::2] for pair in self.env)

    @property
    def seconds(self) -> float:
        return DEFAULT_TIMEOUT if self.timeout is None else self.timeout

    @property
    def deep_seconds(self) -> float:
        """For --deep, on top of `seconds`."""
        return (self.timeout or DEEP_TIMEOUT) if self.deep else 0.0


def from_python(**given: Any) -> Options:
    """Unlike a parser, a caller can pass anything."""
    from numbers import Integral, Real  # which cover NumPy's too

    def as_path(name: str, value: Any) -> str:
        if not isinstance(value, str | bytes | os.PathLike):
            raise DoctorError(f"{name} takes a path, not {type(value).__name__}.")
        return os.fsdecode(value)

    needs = given["needs"] or ()
    several = isinstance(needs, Iterable) and not isinstance(needs, str | bytes)
    given["needs"] = [as_path("needs", path) for path in (needs if several else [needs])]
    for name in ("python", "against"):
        if given[name] is not None:
            given[name] = as_path(name, given[name])
    for name, kind, noun, convert in (
        ("pid", Integral, "a whole number", int),
        ("timeout", Real, "a number", float),
        *((name, str, "a string", str) for name in ("kernel", "setup", "framework")),
    ):
        if (value := given[name]) is not None:
            if not isinstance(value, kind):
                raise DoctorError(f"{name} takes {noun}, not {type(value).__name__}.")
            given[name] = convert(value)
    return Options(**given)
