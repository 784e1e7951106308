"""What must hold of each parser on any input. scripts/fuzz.py and test_fuzz.py share these."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import binaries, reports, texts


class Harness(NamedTuple):
    seeds: Callable[[], list[bytes]]
    # Takes the input and a scratch folder. True where the parser made something of the input.
    check: Callable[[bytes, Path], bool]


HARNESSES = {
    "elf": Harness(binaries.elf_seeds, binaries.check_elf),
    "native": Harness(binaries.native_seeds, binaries.check_native),
    "pe": Harness(binaries.pe_seeds, binaries.check_pe),
    "cell": Harness(texts.cell_seeds, texts.check_cell),
    "ldcache": Harness(binaries.cache_seeds, binaries.check_cache),
    "ldconf": Harness(texts.configuration_seeds, texts.check_configuration),
    "log": Harness(texts.log_seeds, texts.check_log),
    "rcfile": Harness(texts.rc_seeds, texts.check_rc_file),
    "setters": Harness(texts.setter_seeds, texts.check_setters),
    "trace": Harness(texts.trace_seeds, texts.check_trace),
    "redactor": Harness(texts.redactor_seeds, texts.check_redactor),
    "kernelspec": Harness(texts.kernelspec_seeds, texts.check_kernelspec),
    "snapshot": Harness(reports.snapshot_seeds, reports.check_snapshot),
    "typed-snapshot": Harness(reports.choice_seeds, reports.check_typed_snapshot),
    "received": Harness(reports.received_seeds, reports.check_received),
    "typed-received": Harness(reports.choice_seeds, reports.check_typed_received),
}
