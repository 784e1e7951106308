"""Packs the probe's source, to be sent to an interpreter that has nothing of ours installed."""

import marshal
import os
import sys
from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..probe.runtime import bootstrap
from ..probe.runtime.bootstrap import PACKAGE

TOO_OLD = 97
_ROOT = os.path.dirname(os.path.dirname(__file__))
_PORTABLE_MARSHAL = 4

# Any Python can parse this, and it imports nothing from the working directory.
STARTER = f"""import sys
if sys.version_info < (3, 7): sys.exit({TOO_OLD})
if sys.path[:1] == ['']: del sys.path[0]
import marshal
if sys.platform == 'win32':
    import msvcrt; msvcrt.setmode(0, 0x8000)
payload = marshal.loads(sys.stdin.buffer.read())
source, code = payload['bootstrap']
exec(marshal.loads(code) if payload['built_by'] == sys.version else source)
start(payload)"""


@cache
def _module(path: str) -> tuple[str, bytes]:
    """Its source, and its code for a Python like ours, which saves that one the compiling."""
    if not path:
        return "", b""
    loader = SourceFileLoader("sent", path)
    return loader.get_source("sent") or "", marshal.dumps(loader.get_code("sent"))


@cache
def _files() -> dict[str, str]:
    """By the name that each has there."""
    files = {PACKAGE: ""}
    for file in sorted(Path(_ROOT, "probe").rglob("*.py")):
        parts = file.relative_to(_ROOT).with_suffix("").parts
        files[".".join([PACKAGE, *parts]).removesuffix(".__init__")] = str(file)
    # The user's own folders come last: one may hold another pynvml.py, or never answer.
    sites = [os.path.dirname(_ROOT), *(p for p in sys.path if str(p).endswith("-packages"))]
    spec = PathFinder.find_spec("pynvml", sites) or find_spec("pynvml")
    if spec and spec.origin:
        path = spec.origin
        if spec.submodule_search_locations:  # the old pynvml distribution hides nvidia-ml-py's file
            path = os.path.dirname(path) + ".py"
        if os.path.isfile(path):
            files[f"{PACKAGE}.pynvml"] = path
    return files


def _bootstrap() -> tuple[str, bytes]:
    return _module(_files()[f"{PACKAGE}.probe.runtime.bootstrap"])


def for_child(request: dict[str, Any], python: str) -> bytes:
    """Our own Python is told where the files are, and reads only those that it needs."""
    compiled = bootstrap.__spec__ and os.path.exists(bootstrap.__spec__.cached or "")
    by_path = python == sys.executable and compiled
    modules = {name: path if by_path and path else _module(path) for name, path in _files().items()}
    payload = {"modules": modules, "built_by": sys.version, "bootstrap": _bootstrap()}
    return marshal.dumps({**payload, "request": request}, _PORTABLE_MARSHAL)


@cache
def archive() -> str:
    """The whole package and pynvml as a zip file in base64, for a machine that has neither."""
    import base64
    import io
    import zipfile

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as file:
        for path in Path(_ROOT).rglob("*.py"):
            file.writestr(path.relative_to(Path(_ROOT).parent).as_posix(), path.read_bytes())
        file.writestr("pynvml.py", _module(_files().get(f"{PACKAGE}.pynvml", ""))[0])
    return base64.b64encode(content.getvalue()).decode()


def expression(module: str, function: str, arguments: Iterable[object]) -> str:
    """Python that calls a function of the probe, gives JSON, and binds no name."""
    names = [name for name in _files() if not name.endswith(".pynvml")]
    payload = {
        "modules": {name: (_module(_files()[name])[0], b"") for name in names},
        "built_by": "",
    }
    words = ", ".join(map(ascii, (payload, f"probe.tasks.{module}", function, *arguments)))
    return (
        f"(lambda scope: __import__('builtins').exec({_bootstrap()[0]!a}, scope) "
        f"or __import__('json').dumps(scope['call']({words})))({{}})"
    )
