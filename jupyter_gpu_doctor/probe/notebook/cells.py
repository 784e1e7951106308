"""Reads cells as code: what they import, and which packages they ask for the GPU."""

from __future__ import annotations

import ast
import os
import re
import sys
import warnings
from typing import TYPE_CHECKING, Sequence

if TYPE_CHECKING:
    from ...model.notebook import CellLine

_WORTH_READING = r"(?i)cuda|gpu|cpu|device|param"
_GPU_WORD = r"(?i)cuda|gpu"
_GPU_VALUE = r"(?i)/?(device:)?(cuda|gpu)(:\d*|_hist|_predictor)?|(cuda|tensorrt)ExecutionProvider"
# Notebooks call these for every framework in sight, whichever does the work.
_HOUSEKEEPING = ("manual_seed", "manual_seed_all", "empty_cache", "ipc_collect")
_MOVES = ("to", "cuda")  # PyTorch's methods, on an object of any package
_DEVICES = {
    "cuda": r"""["']cuda(:[^"']*)?["']|\.cuda\(""",
    "torch.cuda": r"\bcuda\.is_available\b",
    **{name: rf"\b{name}\b|\baccelerator\." for name in ("mps", "xpu")},
}
_PYTHON_MAGIC = r"\s*%%(time|timeit|capture|prun)\b.*"
_LINE_MAGIC = r"(?m)^(\s*)%(?:time|prun) +"
_MAX_SOURCE = 1 << 17
_MAX_TOTAL = 1 << 18  # of the latest cells. Of older ones, only those with imports are read.


class Reading(ast.NodeVisitor):
    def __init__(self) -> None:
        self.imports: dict[str, bool] = {}  # true where the import is unconditional
        self._asks: dict[tuple[str, str], CellLine] = {}  # by package and by what is called
        self._origins: dict[str, tuple[str, ...]] = {}  # a name, and the dotted path it stands for
        self._gpu_values: set[str] = set()
        self._cell = 0
        self._top: list[ast.stmt] = []

    @property
    def asked(self) -> dict[str, CellLine]:
        return {package: place for (package, _), place in self._asks.items()}

    def add(self, source: str, cell: int) -> None:
        """A source that does not parse adds nothing."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = _parsed(source)
            self._cell, self._top = cell, tree.body
            self.visit(tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            path = tuple(alias.name.split("."))
            self._bind(node, alias.asname or path[0], path if alias.asname else path[:1])

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names if node.module and not node.level else ():
            path = (*(node.module or "").split("."), alias.name)
            self._bind(node, alias.asname or alias.name, path)

    def _bind(self, node: ast.stmt, name: str, path: tuple[str, ...]) -> None:
        self._origins[name] = path
        self.imports[path[0]] = self.imports.get(path[0]) or node in self._top

    def visit_Assign(self, node: ast.Assign) -> None:
        self.generic_visit(node)
        names_gpu, path = self._names_the_gpu(node.value), self._path(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self._gpu_values.discard(target.id)
                self._origins[target.id] = (*path[:1], "") if path and path[0] else ("",)
            holder = target.value if isinstance(target, ast.Subscript) else target
            if names_gpu and isinstance(holder, ast.Name):
                self._gpu_values.add(holder.id)

    def visit_If(self, node: ast.If) -> None:
        calls = [getattr(statement, "value", None) for statement in node.body]
        paths = [self._path(call.func) for call in calls if isinstance(call, ast.Call)]
        if node.orelse or not paths or any(path[-1] not in _HOUSEKEEPING for path in paths):
            self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        path = self._path(node.func)
        package, called = path[0], path[-1]
        if called in _MOVES and isinstance(node.func, ast.Attribute):
            package = "torch" if "torch" in sys.modules else package
        hides = any(isinstance(value, ast.List) and not value.elts for value in node.args[:1])
        if not package or called in _HOUSEKEEPING or hides:
            return
        earlier = self._asks.get((package, called))
        if any(re.search(_GPU_WORD, part) for part in path[1:]) or self._is_given_the_gpu(node):
            self._asks[package, called] = {"cell": self._cell, "line": node.lineno}
        elif earlier and earlier["cell"] < self._cell and package != "torch":
            del self._asks[package, called]  # the cell was run again, without it

    def _path(self, node: ast.AST) -> tuple[str, ...]:
        """Its package, or "" where that is not known, and then the attributes."""
        if isinstance(node, ast.Attribute):
            return (*self._path(node.value), node.attr)
        if isinstance(node, ast.Call):
            return (self._path(node.func)[0], "")
        return self._origins.get(node.id, ("",)) if isinstance(node, ast.Name) else ("",)

    def _is_given_the_gpu(self, call: ast.Call) -> bool:
        settings = ((keyword.arg, keyword.value) for keyword in call.keywords)
        by_name = any(self._is_gpu_setting(name, value) for name, value in settings)
        return by_name or any(map(self._names_the_gpu, call.args))

    def _is_gpu_setting(self, name: object, value: ast.AST) -> bool:
        """As in device="cuda", device=0, use_gpu=True and n_gpu_layers=-1."""
        literal = _literal(value)
        if name == "device" and type(literal) is int:
            return literal >= 0
        is_switch = (
            isinstance(name, str) and re.search(_GPU_WORD, name) and not name.endswith("_id")
        )
        is_on = isinstance(literal, int) and literal and not str(name).startswith("no_")
        return bool(is_switch and is_on) or self._names_the_gpu(value)

    def _names_the_gpu(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return node.id in self._gpu_values
        if isinstance(node, ast.Dict):
            keys = (key and _literal(key) for key in node.keys)
            return any(map(self._is_gpu_setting, keys, node.values))
        if isinstance(node, ast.Call):
            makes_settings = isinstance(node.func, ast.Name) and node.func.id == "dict"
            is_device = self._path(node.func)[-1] == "device"
            return (makes_settings or is_device) and self._is_given_the_gpu(node)
        if isinstance(node, (ast.List, ast.Tuple, ast.IfExp, ast.JoinedStr)):
            parts = [node.body, node.orelse] if isinstance(node, ast.IfExp) else None
            return any(map(self._names_the_gpu, parts or ast.iter_child_nodes(node)))
        text = _literal(node)
        return isinstance(text, str) and bool(re.fullmatch(_GPU_VALUE, text))


def _literal(node: ast.AST) -> object:
    is_simple = type(node).__name__ in ("Constant", "Str", "Num", "NameConstant", "UnaryOp")
    try:
        return ast.literal_eval(node) if is_simple else None
    except ValueError:
        return None


def _parsed(source: str) -> ast.Module:
    try:
        # A syntax error opens the named file, and the working directory may give no answer.
        return ast.parse(source, os.devnull)
    except SyntaxError:
        transformers = sys.modules.get("IPython.core.inputtransformer2")
        if transformers is None:
            raise
    wrapper = re.match(_PYTHON_MAGIC, source)
    inner = re.sub(_LINE_MAGIC, r"\1", source[wrapper.end() :] if wrapper else source)
    blank = len(inner) - len(inner.lstrip("\n"))  # which IPython drops, and line numbers count
    # A manager of our own, since the shell's may have the user's transformers.
    plain: str = transformers.TransformerManager().transform_cell(inner)
    return ast.parse("\n" * blank + plain, os.devnull)


def read(cells: Sequence[str]) -> Reading:
    latest = {cell: number for number, cell in enumerate(cells) if len(cell) < _MAX_SOURCE}
    chosen, room = [], _MAX_TOTAL
    for cell, number in sorted(latest.items(), key=lambda item: -item[1]):
        if "import" in cell or (room > 0 and re.search(_WORTH_READING, cell)):
            chosen.append((number, cell))
            room -= len(cell)
    reading = Reading()
    # A cell that was run twice counts where it last ran, but its names were bound before that.
    for number, cell in [item for item in reversed(chosen) if "import" in item[1]]:
        if cells.index(cell) < number:
            reading.add(cell, number)
    for number, cell in reversed(chosen):
        reading.add(cell, number)
    return reading


def devices_named(cells: Sequence[str]) -> dict[str, CellLine]:
    """Where each of `_DEVICES` last stands. A cell that was edited and run again counts twice."""
    found: dict[str, CellLine] = {}
    for number, cell in enumerate(cells):
        for line, text in enumerate(cell[:_MAX_SOURCE].splitlines(), 1):
            for name, pattern in _DEVICES.items():
                if re.search(pattern, text.partition("#")[0]):
                    found[name] = {"cell": number, "line": line}
    return found
