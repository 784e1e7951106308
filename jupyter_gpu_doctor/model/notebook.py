"""What a kernel says of the notebook's work, and what the probe is asked because of it."""

from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

if TYPE_CHECKING:
    from .case import Meaning


class CellLine(TypedDict):
    cell: int
    line: int


class Model(TypedDict):
    """One among the notebook's variables. Nothing of its values is here."""

    name: str  # as it is typed: "trainer.model"
    type: str
    package: str
    on_cpu: bool
    parameters: int | None
    advice: str  # what to do, in a sentence
    line: str  # and what to type


class CellError(TypedDict):
    """What a cell raised, or what its shell command printed. The text never enters a report."""

    cell: int | None
    type: str | None  # None for printed text
    text: str
    packages: list[str]  # in its traceback, the innermost first
    failed_import: str | None


class LastError(NamedTuple):
    """The one of those that a check has to account for."""

    cell: int | None
    is_printed: bool
    meaning: "Meaning | None"  # None for a failed import
    packages: list[str]
    libraries: list[str]  # that it says did not load

    @property
    def place(self) -> str:
        return "an earlier cell" if self.cell is None else f"cell {self.cell}"


class _WithoutCuda(TypedDict, total=False):
    devices: dict[str, CellLine]  # those of PyTorch's that the cells name


class Work(_WithoutCuda):
    imports: list[str]  # top-level names, by the cells and by the user's own modules
    asked: dict[str, CellLine]  # by top-level name, where a cell last asked it for the GPU
    models: list[Model]
    errors: list[CellError]  # those that may be about the GPU, the latest first


class Wanted(TypedDict):
    """Which packages to look at, beside the frameworks that are installed."""

    imports: list[str]
    asked: list[str]
    libraries: list[str]  # that are known to be needed, whatever the files suggest
    culprit: str | None  # the package that has failed to load them
    files: list[str]  # native ones, which stand for the packages of a kernel in another language
    holders: bool  # of the GPU's memory, however much of it is free


CopyEnding = Literal["answered", "crashed", "hung", "refused", "impossible"]


class _FromACopy(TypedDict, total=False):
    ending: CopyEnding
    gave_up: list[str]  # the packages that say so themselves
    runtimes: dict[str, int]  # the status that each of these files repeats
    has_loaded_driver: bool  # and has no GPU from it, where no copy could be made
    copy_rejected: bool  # by the driver, as it does only after it has failed in the kernel


class Recheck(_FromACopy):
    """Where the running kernel does worse than a fresh process."""

    unreachable: list[str]
    driver_code: int | None
