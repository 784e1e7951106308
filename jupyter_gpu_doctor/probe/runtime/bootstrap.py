"""Makes modules that were sent as text importable, and calls one function of theirs."""

from __future__ import annotations

import builtins
import gc
import marshal
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False  # importing typing can wait until the path is safe
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

PACKAGE = "_gpudoctor"
# Slow modules, and who imports them for next to nothing. They would be a fifth of a probe's time.
_PUT_OFF = {"typing": f"{PACKAGE}.probe.", "ctypes.util": f"{PACKAGE}.pynvml"}


class _Record(type):
    def __new__(cls, name: str, bases: object, body: dict[str, Any]) -> Any:
        fields = list(body["__annotations__"])
        defaults = [body.pop(field) for field in fields if field in body]
        base = import_module("collections").namedtuple(name, fields, defaults=defaults)
        return type(name, (base,), body)


class _PutOff:
    """Stands in for a module, which is imported only if one of its functions is called."""

    TYPE_CHECKING = False
    NamedTuple = type.__new__(_Record, "NamedTuple", (), {})  # typing's compiles each annotation

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments: getattr(import_module(self._module), name)(*arguments)


def _import(name: str, scope: Any = None, own: Any = None, names: Any = (), level: int = 0) -> Any:
    put_off = names and name in _PUT_OFF and scope["__name__"].startswith(_PUT_OFF[name])
    return _PutOff(name) if put_off else __import__(name, scope, own, names, level)


class SentModules:
    """An importer. Each module is a file's path, or its source and its code for `built_by`."""

    def __init__(self, modules: dict[str, str | tuple[str, bytes]], built_by: str) -> None:
        self.modules = modules
        self.same_python = built_by == sys.version

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_package = f"{name}.__init__" in self.modules
        if not is_package and name not in self.modules:
            return None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        sent = self.modules.get(name) or self.modules[f"{name}.__init__"]
        if isinstance(sent, str):
            exec(SourceFileLoader(name, sent).get_code(name) or "", vars(module))
            return
        source, code = sent
        usable = code and self.same_python
        exec(marshal.loads(code) if usable else compile(source, name, "exec"), vars(module))


def call(payload: dict[str, Any], module: str, function: str, *arguments: object) -> Any:
    """Leaves no trace in the import system, since this may run inside a kernel."""
    importer = SentModules(payload["modules"], payload["built_by"])
    sys.meta_path.insert(0, importer)
    try:
        return getattr(__import__(f"{PACKAGE}.{module}", fromlist=["_"]), function)(*arguments)
    finally:
        sys.meta_path.remove(importer)
        for name in [name for name in sys.modules if name.split(".")[0] == PACKAGE]:
            del sys.modules[name]


def start(payload: dict[str, Any]) -> None:
    """Run the probe with the standard library first: users do own files named json.py."""
    gc.disable()  # it lives for a moment, and each collection in a fork would copy every page
    search_path = sys.path[:]
    standard = os.path.dirname(os.__file__)
    if standard in search_path:
        ahead = search_path[: search_path.index(standard)]
        compiled = os.path.join(os.path.dirname(standard), "DLLs")  # on Windows that comes first
        sys.path[: len(ahead)] = [compiled] if compiled in ahead else []
    call(payload, "probe.runtime.main", "main", payload["job"], payload["request"], search_path)
