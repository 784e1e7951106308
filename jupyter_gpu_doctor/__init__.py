"""Says why a Jupyter kernel sees no GPU, and proves it.

The names in `__all__` are the whole Python interface. Every submodule is private.
"""

# Nothing is imported here at run time, since kernels that never ask should not pay for it.
from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from os import PathLike
    from typing import Any

    from IPython.core.interactiveshell import InteractiveShell

__version__ = "0.1.0"
__all__ = ["DoctorError", "diagnose", "load_ipython_extension"]


class DoctorError(Exception):
    """Bad input. The text is one sentence that names it."""

    def __str__(self) -> str:
        """It often repeats what was typed, and gets pasted like any report."""
        import os

        from .model import redaction, variables

        return redaction.redactor("", variables.secrets(os.environ))(super().__str__())


def diagnose(
    *,
    pid: int | None = None,
    kernel: str | None = None,
    python: str | PathLike[str] | None = None,
    as_service: bool = False,
    setup: str | None = None,
    against: str | PathLike[str] | None = None,
    shell: bool = True,
    framework: str | None = None,
    needs: Sequence[str | PathLike[str]] | PathLike[str] = (),
    deep: bool = False,
    timeout: float | None = None,
    image: bool = False,
) -> dict[str, Any]:
    """Check this process, or the given target, and return the report that `--json` prints.

    The arguments are the options of `check`. Bad ones raise `DoctorError`.
    """
    arguments = dict(locals())
    from .host.importing import standard_library_first

    with standard_library_first():
        from .commands.checking import report_on
        from .model.options import from_python
        from .render import DisplayedReport

        return DisplayedReport(report_on(from_python(**arguments)))


def load_ipython_extension(ipython: InteractiveShell) -> None:
    from .magic import GpuDoctorMagics

    ipython.register_magics(GpuDoctorMagics)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": f"{__name__}.server"}]
