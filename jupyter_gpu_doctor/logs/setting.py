"""The system, maker and package that a message is about, and the advice that suits them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..model.codes import Code
from ..model.remedy import Remedy
from ..probe import packages
from . import loading
from .catalogue import advice, signs, surroundings
from .catalogue.surroundings import Maker, OperatingSystem
from .message import Detail, Failure, Hint, Sighting

# An environment may be named after any package.
_UP_TO_THE_PACKAGE = re.compile(r"\S*(?:site|dist)-packages")
_NAMES = {Maker.AMD: "AMD's", Maker.APPLE: "Apple's", Maker.INTEL: "Intel's"}
_FOR_CUDA = Hint(Code.WRONG_GPU_VENDOR, "the program is for NVIDIA's GPUs, and this one is {maker}")
_FOR_ROCM = Hint(Code.WRONG_GPU_VENDOR, "the build is for AMD's GPUs, and this one is NVIDIA's")


class Circumstances(NamedTuple):
    """None stands for Linux, for NVIDIA, and for a package that is not known."""

    system: OperatingSystem | None
    maker: Maker | None
    package: str | None

    def allows(self, cause: Code) -> bool:
        if self.maker or self.system is OperatingSystem.MAC:
            return cause in advice.CAUSES_WITHOUT_CUDA
        return self.system is not OperatingSystem.WINDOWS or cause in advice.CAUSES_ON_WINDOWS


def _line(sighting: Sighting) -> str:
    return f"{sighting.before}{sighting.following} {sighting.quote}".lower()


def _package_in(line: str) -> str | None:
    named = surroundings.PACKAGES.items()
    return next((name for name, pattern in named if re.search(pattern, line)), None)


def package(sighting: Sighting) -> str | None:
    """Only its own line counts: the last frame of a traceback is often another package's."""
    return _package_in(_UP_TO_THE_PACKAGE.sub("", _line(sighting)))


def who(sighting: Sighting) -> str | None:
    """The package to blame by name. A user's own folder may be named after any."""
    line = _UP_TO_THE_PACKAGE.sub("site", _line(sighting))
    name = _package_in(re.sub(r"(?<!\S)(~|/|[a-z]:\\)\S*", "", line))
    return packages.named(name).title if name and packages.is_known(name) else name


def title(sighting: Sighting) -> str:
    name = "{who}" in sighting.message.title and who(sighting)
    return (
        replace(sighting, fields={**sighting.fields, "who": name}).title if name else sighting.title
    )


def _other_card(seen: Sequence[Sighting]) -> Sighting | None:
    cards = (one for one in seen if one.message in surroundings.CARDS)
    return None if _nvidia_card(seen) else next(cards, None)


def _nvidia_card(seen: Sequence[Sighting]) -> bool:
    return any(one.message in (surroundings.NVIDIA_CARD, signs.DRIVER_WORKS) for one in seen)


def around(sighting: Sighting, seen: Sequence[Sighting]) -> Circumstances:
    """Its own line decides, and then the rest of the log."""
    line = _line(sighting)
    signed = {surroundings.SYSTEMS.get(one.message) for one in seen}
    systems = [one for one in OperatingSystem if re.search(one.value, line)]
    if not systems and not re.search(r"\.so\b|/dev/|/proc/", line):
        systems = [one for one in OperatingSystem if one in signed]
    elif not systems and OperatingSystem.WSL in signed:
        systems = [OperatingSystem.WSL]
    makers = [one for one in Maker if re.search(one.value, line)]
    if sighting.message is _FOR_ROCM:
        makers = []
    elif card := _other_card(seen):
        makers.append(surroundings.CARDS[card.message])
        systems += [OperatingSystem.MAC] if card.message is surroundings.APPLE_CHIP else []
    return Circumstances(next(iter(systems), None), next(iter(makers), None), package(sighting))


def wrong_maker(seen: Sequence[Sighting]) -> Iterator[Sighting]:
    """A sign of one maker's GPU, in a log whose software is another's."""
    rocm = next((one for one in seen if one.message is surroundings.ROCM_BUILD), None)
    failures = (_line(one) for one in seen if isinstance(one.message, Failure))
    if card := _other_card(seen):
        # PyTorch's ROCm build speaks of CUDA and NVIDIA too, but never asks for their libraries.
        for_cuda = "nvcuda|libcu[db]|cudart" + ("" if rocm else "|nvidia|(?:with|without) cuda")
        if any(re.search(for_cuda, line) for line in failures):
            maker = _NAMES[surroundings.CARDS[card.message]]
            yield replace(card, message=_FOR_CUDA, fields={"maker": maker})
    elif rocm and _nvidia_card(seen) and surroundings.AMD_CARD not in [it.message for it in seen]:
        yield replace(rocm, message=_FOR_ROCM)


def remedy(own: Sequence[Sighting], seen: Sequence[Sighting]) -> Remedy:
    """For the sightings of one code, the most telling first."""
    message, setting = own[0].message, around(own[0], seen)
    if message.code is Code.LIBRARY_MISSING and any(map(loading.is_of_the_driver, own)):
        return Remedy(advice.DRIVER_LIBRARY[setting.system])
    found = message.remedy
    fitting = (
        Remedy(one.text, one.commands)
        for one in advice.ADVICE
        if message.code in one.codes
        and one.system in (None, setting.system)
        and one.maker in (None, setting.maker)
        and one.package in (None, setting.package)
    )
    if not message.advice:
        found = next(fitting, found)
    if message.code is Code.WORK_ON_CPU and message.detail is Detail.OUTCOME:
        return found._replace(text=f"{found.text} {advice.IF_ASKED_ALREADY}")
    return found
