"""Finds what changed a variable inside the running kernel: a cell, a module or a .env file."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..model import variables
from ..model.case import Case
from ..model.target import Setting, Target, is_installed
from ..model.variables import LIBRARY_PATH
from ..probe.runtime import files
from . import assignments, envfiles, rcfiles
from .assignments import Assignment
from .children import Children

_MAX_IMPORTS = 300
_DOTENV_READERS = {"dotenv", "environs", "decouple", "environ"}
_DOTENV_CALL = r"""(?:dotenv|read_env)\w*\([^()'"]*(?:\w+\()?["']([^"'\n]+)["']"""
_DOTENV_MAGIC = r"(?m)^\s*%dotenv(?: +-\S+)* +(\S+)"
_ENV_FILE = r"""["']([^"'\s]*\.env(?:\.\w+)?)["']"""
_SCRIPT = r"""(?m)^\s*%run\b(?: +-\S+)* +["']?([^\s"']+)|\bexec\(open\(["']([^"']+)"""
_IN_A_SHELL = rf"\b(?:module\s+(?:load|add)(?: +[\w./+@-]+)+|export\s+{LIBRARY_PATH}(?==))"
_SHELL_CELLS = ("%%bash", "%%sh", "%%script")


class Suspect(NamedTuple):
    likelihood: int  # from 0, for one that gives another value, to 3
    setting: Setting


def settings(children: Children, case: Case) -> list[Setting]:
    """The likeliest last, and only where the kernel can be asked."""
    target, seconds = case.target, children.left(0.9)
    wanted = {name for name, _ in variables.shown(target.env).items() - target.exec_env.items()}
    wanted = wanted - {"PATH"} if case.symptoms else wanted & {*case.vendor.masks}
    is_of_use = wanted or any(subject.failed for subject in case.subjects)
    if not (is_of_use and seconds and target.ask):
        return []
    if not (said := target.ask("code_that_ran", seconds=seconds)):
        return []
    cells, sources = said
    found = list(_in_subshells(cells))
    if not wanted:
        return found
    standard = os.path.dirname(next((f for f in sources if f.endswith("/os.py")), "/none/")) + "/"
    own = [file for file in sources if not is_installed(file) and not file.startswith(standard)]
    look = partial(_in_own_code, target, wanted, cells, own, set(sources))
    suspects: list[Suspect] = children.read_in_time("the imported modules", [], look)
    # Thousands of files, so they are read only for what the user's own code leaves open.
    settled = {it.setting.variable for it in suspects if it.likelihood == 3}
    if wanted := wanted - settled - {LIBRARY_PATH}:
        look = partial(_in_files, target, wanted, list(filter(is_installed, sources)))
        suspects[:0] = children.read_in_time("the imported packages", list[Suspect](), look)
    return found + [it.setting for it in sorted(suspects, key=lambda it: it.likelihood)]


def _in_subshells(cells: Sequence[str]) -> Iterator[Setting]:
    """Attempts whose effect ended with the shell that the cell started."""
    for number, cell in enumerate(cells):
        is_shell = cell.lstrip().startswith(_SHELL_CELLS)
        for line, text in enumerate(cell.split("\n"), 1):
            starts_one = is_shell or re.match(r"\s*(!|%sx |%system |os\.system\()", text)
            if starts_one and (match := re.search(_IN_A_SHELL, text[: rcfiles.MAX_LINE])):
                yield Setting("subshell", LIBRARY_PATH, None, None, f"In[{number}]", line, match[0])


def _in_own_code(
    target: Target, wanted: Collection[str], cells: Sequence[str], own: list[str], listed: set[str]
) -> list[Suspect]:
    named = (a or b for cell in cells for a, b in re.findall(_SCRIPT, cell))
    paths = (os.path.join(target.cwd or "", name + end) for name in named for end in ("", ".py"))
    scripts = [path for path in map(os.path.normpath, paths) if os.path.isfile(path)]
    texts = [*map(assignments.as_python, cells), *(files.text(path) or "" for path in scripts)]
    modules = [*own, *_failed_imports(target, texts, listed)]
    return [
        *_in_dotenv_files(target, wanted, cells, [*modules, *scripts]),
        *_in_files(target, wanted, modules),
        *_in_files(target, wanted, scripts, is_main=True),
        *_in_cells(target, wanted, cells),
    ]


def _failed_imports(target: Target, texts: list[str], listed: set[str]) -> list[str]:
    """A module that hides the GPUs and then fails for want of one is not among the loaded ones."""
    inside = target.inside
    folders = [os.path.join(target.cwd or "", it) for it in inside["path"]] if inside else []
    found, seen = list[str](), set[str]()
    for text in texts:
        tree = assignments.tree_of(text) if "import" in text else None
        for inner in (it.replace(".", "/") for it in assignments.imported_by(tree)) if tree else ():
            if inner in seen or inner.split("/")[0] in sys.stdlib_module_names:
                continue
            if len(seen) == _MAX_IMPORTS:
                return found
            seen.add(inner)
            paths = (f"{it}/{inner}{end}" for it in folders for end in ("/__init__.py", ".py"))
            path = next(filter(os.path.isfile, map(os.path.normpath, paths)), None)
            if path and path not in listed:
                found.append(path)
                texts += [] if is_installed(path) else [files.text(path) or ""]
    return found


def _in_cells(target: Target, wanted: Collection[str], cells: Sequence[str]) -> list[Suspect]:
    """A later cell has undone what an earlier one did."""
    found: list[tuple[Assignment, Suspect]] = []
    for number, cell in enumerate(cells):
        mentions = any(name in cell for name in wanted)
        tree = assignments.tree_of(assignments.as_python(cell)) if mentions else None
        made = _effective(target, assignments.in_tree(tree, wanted, True)) if tree else []
        anew = {it.variable for it in made if it.runs}
        found = [pair for pair in found if not (pair[0].runs and pair[0].variable in anew)]
        found += [(it, _judged(target, it, f"In[{number}]", None)) for it in made]
    return [suspect for _, suspect in found]


def _in_files(
    target: Target, wanted: Collection[str], paths: Iterable[str], is_main: bool = False
) -> list[Suspect]:
    found, words = [], [name.encode() for name in wanted]
    for path in dict.fromkeys(paths):
        source = files.content(path) or b""
        mentions = any(word in source for word in words)
        tree = assignments.tree_of(source.decode(errors="replace")) if mentions else None
        for it in _effective(target, assignments.in_tree(tree, wanted, is_main)) if tree else ():
            line = os.fsdecode(source.splitlines()[it.line - 1])
            plain = re.search(rf"""[\w.]*\[["']{it.variable}["']\]\s*=\s*(["'])[^"']*\1""", line)
            suspect = _judged(target, it, path, plain[0] if plain else None)
            found += [suspect] if suspect.likelihood else []
    return found


def _effective(target: Target, made: Iterable[Assignment]) -> list[Assignment]:
    return [it for it in made if not (it.only_if_unset and it.variable in target.exec_env)]


def _judged(target: Target, made: Assignment, file: str, quote: str | None) -> Suspect:
    """Many packages can set the variable, in functions that hardly anyone calls."""
    now, installed = target.env[made.variable], is_installed(file)
    likelihood = 3 - (made.value is None) - (not made.runs) - (installed and not made.runs)
    if made.value not in (None, now):
        likelihood = 0
    value = now if made.value is None else made.value
    doubtful = likelihood == 1 or (installed and likelihood == 2)
    setting = Setting("code", made.variable, None, value, file, made.line, quote, doubtful)
    return Suspect(likelihood, setting)


def _in_dotenv_files(
    target: Target, wanted: Collection[str], cells: Sequence[str], modules: Sequence[str]
) -> list[Suspect]:
    """python-dotenv looks upwards from the working directory, or from the module that calls it."""
    texts = [(None, cell) for cell in cells] + [(it, files.text(it) or "") for it in modules]
    paths = envfiles.upwards(target.cwd)
    for file, text in (pair for pair in texts if "env" in pair[1]):
        patterns = (_DOTENV_CALL, _DOTENV_MAGIC, _ENV_FILE)
        named = [name for pattern in patterns for name in re.findall(pattern, text)][:20]
        named += [envfiles.DEFAULT_NAME] if "dotenv" in text else []
        for name in (re.sub("^~(?=/)", lambda _: target.home, name) for name in named):
            for folder in (target.cwd, file and os.path.dirname(file)):
                paths += envfiles.upwards(folder, name)
    by_a_package = _DOTENV_READERS.intersection(target.inside["modules"] if target.inside else ())
    found = envfiles.settings(paths, target.exec_env, "dotenv")
    return [
        Suspect(3 if by_a_package else 2, it._replace(doubtful=not by_a_package))
        for it in found
        if it.variable in wanted and it.value == target.env[it.variable]
    ]
