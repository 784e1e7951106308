"""On Windows: no NVIDIA card, a card without its driver, or one that Windows has stopped."""

from collections.abc import Iterator

from ...model.case import Case
from ...model.codes import Code
from ...model.facts import WindowsCard
from ...model.remedy import Remedy
from ...model.report import Finding
from ...model.text import listed
from ...probe import vendors
from ...probe.vendors import nvidia
from .. import rule
from . import machine

_SERVICE = "nvlddmkm"
# Device Manager's codes.
_DISABLED, _NO_DRIVER, _NEEDS_A_RESTART = 22, 28, 14
_INSTALL = "Install the driver from nvidia.com/drivers, then restart the computer."


def _cards(case: Case) -> list[WindowsCard] | None:
    """Where they can be the cause."""
    return case.kernel.get("windows_cards") if machine.lacks_gpu(case) else None


def _nvidias(case: Case) -> list[WindowsCard]:
    return [card for card in _cards(case) or () if card["maker"] == nvidia.VENDOR.maker]


def _has_the_library(case: Case) -> bool:
    library = machine.driver_library(case)
    return bool(library and library["path"])


def _answer(case: Case) -> list[str]:
    absent = f"{nvidia.DRIVER}, which comes with the driver, is not installed."
    return machine.answers(case) if _has_the_library(case) else [absent]


@rule(Code.NO_GPU_HARDWARE)
def no_card(case: Case) -> Iterator[Finding]:
    cards = _cards(case)
    if cards is None or _nvidias(case) or machine.module_answers(case):
        return
    title, evidence = "this computer has no NVIDIA GPU", ["Device Manager lists no NVIDIA card."]
    if cards:
        title = f"this computer has only {listed(card['maker'] for card in cards)} graphics"
        evidence.append(
            f"Device Manager lists {listed(card['name'] for card in cards)}, which CUDA cannot use."
        )
    fix = Remedy("Run this notebook on a computer or a service that has an NVIDIA GPU.")
    if _has_the_library(case):
        evidence.append(
            "NVIDIA's driver is installed, so there may be a card that is switched off."
        )
        fix = Remedy(
            "If this is a laptop with an NVIDIA GPU, switch that on in the maker's own app, "
            "which may call the setting eco or iGPU mode. Then restart the kernel."
        )
    elif other := vendors.on_windows(cards):
        fix = Remedy(
            f"Replace the package with its {other.api} build, which is for {other.maker}'s GPUs. "
            "If it has none, run this notebook on a computer that has an NVIDIA GPU."
        )
    symptoms = case.symptoms | machine.DRIVER_SYMPTOMS
    yield Finding(title, evidence + _answer(case), symptoms, fix=fix)


@rule(Code.GPU_FAULT)
def stopped_card(case: Case) -> Iterator[Finding]:
    cards = _nvidias(case)
    others = (0, _DISABLED, _NO_DRIVER, _NEEDS_A_RESTART)
    if cards and all(it["problem"] not in others and _is_driven(it) for it in cards):
        yield Finding(
            f"Windows has stopped the {cards[0]['name']} because of a problem",
            [
                f"Device Manager shows a problem with the card (code {cards[0]['problem']}).",
                *_answer(case),
            ],
            machine.consequences(case),
            fix=Remedy(
                "Restart the computer. If the problem stays, install NVIDIA's driver again."
            ),
        )


def _is_driven(card: WindowsCard) -> bool:
    return card["service"].lower() == _SERVICE


@rule(Code.DRIVER_NOT_LOADED)
def no_driver(case: Case) -> Iterator[Finding]:
    cards = _nvidias(case)
    working = [card for card in cards if _is_driven(card) and not card["problem"]]
    if not cards or (working and _has_the_library(case)):
        return
    card = (working or cards)[0]
    title, text = "this computer has an NVIDIA card, but not NVIDIA's driver", _INSTALL
    if card["problem"] == _DISABLED:
        title = "the NVIDIA card is disabled in Device Manager"
        text = "In Device Manager, right-click the card and choose Enable. Then restart the kernel."
    elif card["problem"] == _NEEDS_A_RESTART:
        title, text = "NVIDIA's driver is waiting for a restart of Windows", "Restart the computer."
    elif working:
        title = "a part of NVIDIA's driver is missing"
    evidence = [f'Device Manager lists the card as "{card["name"]}".', *_answer(case)]
    yield Finding(title, evidence, machine.consequences(case), fix=Remedy(text))
