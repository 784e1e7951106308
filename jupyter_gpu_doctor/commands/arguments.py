"""The one parser behind `%gpudoctor`, `jupyter gpudoctor` and `python -m jupyter_gpu_doctor`."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any, NoReturn

from .. import DoctorError, __version__
from ..model.options import DEFAULT_TIMEOUT, NO_FRAMEWORK, Options
from ..model.text import capitalised, listed


class Finished(Exception):
    """The parser has printed what was asked of it, such as the help."""


class _Parser(argparse.ArgumentParser):
    """Never exits, because that would disturb a kernel."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # a later flag must not break a script

    def error(self, message: str) -> NoReturn:
        raise DoctorError(f"{capitalised(message)}. To see what you can type: {self.prog} --help")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise Finished


def _add_target(parser: argparse.ArgumentParser, of_a_sweep: bool = False) -> None:
    add = parser.add_argument_group("what to look at").add_argument
    if of_a_sweep:
        add("--specs", action="store_true", help="start each installed kernelspec")
    else:
        add("--pid", type=int, help="a running kernel, or the script that wraps it")
        add("--kernel", metavar="NAME", help="a kernelspec, started for the check")
        add("--python", metavar="PATH", help="a bare interpreter")
    add("--as-service", action="store_true", help="start it as a service or a hub would")
    text = "with --as-service: a variable that the hub gives (repeatable)"
    add("--env", action="append", default=[], metavar="NAME=VALUE", help=text)
    add("--framework", metavar="NAME", help=f"only this framework, or '{NO_FRAMEWORK}'")
    add("--timeout", type=float, metavar="S", help=f"seconds for a check ({DEFAULT_TIMEOUT:.0f})")


def _add_scope(parser: argparse.ArgumentParser, deep: bool = True) -> None:
    add = parser.add_argument_group("what else to check").add_argument
    add("--needs", action="append", default=[], metavar="PATH", help="a native program or library")
    if deep:
        add("--deep", action="store_true", help="really use the GPU, in a child (slow)")
        add("--image", action="store_true", help="only builds, libraries and paths; needs no GPU")
    group = parser.add_argument_group("what to compare it with (by default, a new terminal)")
    add = group.add_argument
    add("--setup", metavar="COMMAND", help="what you type in the shell before it works")
    add("--against", metavar="FILE", help="a saved snapshot")
    add("--no-shell", dest="shell", action="store_false", help="nothing; no start-up file runs")


def _add_consent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    parser.add_argument("--dry-run", action="store_true", help="only show the change")
    parser.add_argument("--json", action="store_true", help="print the result for programs")


def _add_output(parser: argparse.ArgumentParser, **more_forms: str) -> None:
    group = parser.add_argument_group("output")
    forms = group.add_mutually_exclusive_group()
    usual = {"json": "for programs", "markdown": "for a ticket", "html": "for a browser"}
    for form, text in (usual | more_forms).items():
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form, help=text)
    group.add_argument("-v", "--verbose", action="store_true", help="show the full comparison")


def _check(parser: argparse.ArgumentParser) -> None:
    _add_target(parser)
    _add_scope(parser)
    _add_output(parser, widget="with buttons")


def _fix(parser: argparse.ArgumentParser) -> None:
    _add_consent(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--live", action="store_true", help="repair this running kernel, and keep its variables")
    add("--install", action="store_true", help="also replace or add packages, if that is the cure")
    add("--system", action="store_true", help="as root: edit a shared kernelspec for everyone")
    parser.add_argument("--user", metavar="NAME", help="with --system: who tries the result")
    _add_target(parser)
    _add_scope(parser, deep=False)


def _undo(parser: argparse.ArgumentParser) -> None:
    _add_consent(parser)
    parser.add_argument("--pid", type=int, help="the last fix for this running kernel")
    parser.add_argument("--kernel", metavar="NAME", help="the last fix for this kernelspec")


def _snapshot(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="in place of standard output")
    _add_target(parser)


def _explain(parser: argparse.ArgumentParser) -> None:
    text = "in a notebook: the last error"
    parser.add_argument("what", nargs="?", metavar="CODE|FILE|-", help=text)
    _add_output(parser)


def _add_sweep(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, action="append", default=[], metavar="NAME")
    add("--user", dest="users", help="only this user's kernels (repeatable)")
    add("--kernel", dest="kernelspecs", help="only those of this kernelspec (repeatable)")
    _add_output(parser, prometheus="metrics, as for node_exporter's textfile collector")


def _kernels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", action="store_true", help="also judge the host's own driver")
    _add_target(parser, of_a_sweep=True)
    _add_scope(parser)
    _add_sweep(parser)


def _hub(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("url", metavar="URL", help="the hub's address, as in the browser")
    add("--token-file", metavar="FILE", help="holds the token (by default, JUPYTERHUB_API_TOKEN)")
    text = "leave alone the servers idle for longer, and keep none alive (600, 30m, 2h, 1d)"
    add("--active-within", metavar="TIME", help=text)
    text = "where the extension is missing, ask idle kernels (resets their idle timers)"
    add("--probe-idle", action="store_true", help=text)
    add("--concurrency", type=int, metavar="N", help="servers at a time")
    add("--timeout", type=float, metavar="S", help="seconds for each request")
    _add_sweep(parser)


# Each is run by the function of its name, in a module that is imported only then.
_COMMANDS = {
    "check": ("checking", _check, "diagnose one kernel (the default; see check --help)"),
    "fix": ("repairing", _fix, "apply the proven fix, for new kernels from now on"),
    "undo": ("repairing", _undo, "take back the last fix"),
    "snapshot": ("checking", _snapshot, "save what this process sees, for --against"),
    "explain": ("checking", _explain, "describe a finding, or read a log"),
    "kernels": ("sweeping", _kernels, "check this host's kernels: yours, or everyone's as root"),
    "hub": ("sweeping", _hub, "check every running server of a JupyterHub"),
}


_OF_FIX_ALONE = ("--live", "--install")
_USUAL = {
    "": "say why the kernel has no GPU",
    "fix": "show the fix, ask, and apply it",
    "fix --install": "replace a package that was built for the CPU only",
    "--markdown": "write the report for a ticket, with no secrets in it",
    "--verbose": "also show everything that was compared",
}
_USUAL_IN_A_CELL = {
    "fix --live": "repair the running kernel, and keep its variables",
    "--widget": "show the report with buttons",
    "explain": "read the last error of this notebook",
}
_USUAL_IN_A_TERMINAL = {
    "--kernel NAME": "check that kernel, in place of python3",
    "kernels": "check the kernels that are running now",
}


def _examples(program: str, in_notebook: bool) -> str:
    def lines(start: str, uses: dict[str, str]) -> list[str]:
        return [f"  {f'{start} {words}':{len(program) + 17}}{text}" for words, text in uses.items()]

    here = _USUAL | (_USUAL_IN_A_CELL if in_notebook else _USUAL_IN_A_TERMINAL)
    found = ["examples:", *lines(program, here)]
    if not in_notebook:
        found += ["", "in a notebook's cell:", *lines("%gpudoctor", _USUAL_IN_A_CELL)]
    return "\n".join([*found, "", f"For all the options of a command: {program} COMMAND --help"])


def _parser(program: str, in_notebook: bool, wanted: str) -> argparse.ArgumentParser:
    """The other commands are left out, unless they are to be listed. Each is slow to make."""
    parser = _Parser(
        prog=program,
        description="Says why a Jupyter kernel sees no GPU, proves it, and fixes it.",
        epilog=_examples(program, in_notebook),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"jupyter-gpu-doctor {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module, add_arguments, text = _COMMANDS[name]
        description = capitalised(text.partition(" (")[0]) + "."
        command = commands.add_parser(name, help=text, description=description)
        command.set_defaults(module=module)
        add_arguments(command)
    return parser


def _unknown_command(word: str, program: str) -> DoctorError:
    from difflib import get_close_matches

    known = [*_COMMANDS, "help", *(it for it in (*_USUAL, *_USUAL_IN_A_CELL) if "--" in it)]
    by_last_word = {it.rpartition("--")[2]: it for it in known}
    close = get_close_matches(word.lower(), by_last_word, 1)
    hint = f"Did you mean: {program} {by_last_word[close[0]]}" if close else None
    hint = hint or f"The commands are {listed(_COMMANDS)}."
    return DoctorError(f"There is no command '{word}'. {hint}")


def parse(words: Sequence[str], program: str, in_notebook: bool = False) -> argparse.Namespace:
    first, *rest = words or ["check"]
    if first == "help":
        first, *rest = *(word for word in rest[:1] if word != "help"), "--help"
    if first.startswith("-") and first not in ("-h", "--help", "--version"):
        rest = [first, *rest]
        parsed, unused = _parser(program, in_notebook, "check").parse_known_args(["check", *rest])
        if not unused:
            return parsed
        if first := next((word for word in unused if word in _COMMANDS), ""):
            rest.remove(first)
        else:
            first = "fix" if any(word in _OF_FIX_ALONE for word in unused) else "check"
    elif not first.startswith("-") and first not in _COMMANDS:
        raise _unknown_command(first, program)
    parsed, unused = _parser(program, in_notebook, first).parse_known_args([first, *rest])
    if unused:
        raise DoctorError(
            f"The command {first} does not take '{' '.join(unused)}'. "
            f"To see what it takes: {program} {first} --help"
        )
    return parsed


def options_of(arguments: argparse.Namespace) -> Options:
    names = {item.name for item in fields(Options)}
    return Options(**{name: value for name, value in vars(arguments).items() if name in names})
