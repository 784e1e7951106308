"""The login shells that are tested, and how to give an account one."""

import shutil

import pytest

from .kernels import said
from .libraries import write

# The rc file, then how the shell sources a file, sets the path, and prompts.
SYNTAX = {
    "bash": (".bashrc", ". {}", "export LD_LIBRARY_PATH={}", "read -p 'Update? ' answer"),
    "dash": (".profile", ". {}", "export LD_LIBRARY_PATH={}", "read answer"),
    "zsh": (".zshrc", "source {}", "export LD_LIBRARY_PATH={}", "read answer"),
    "fish": (".config/fish/config.fish", "source {}", "set -gx LD_LIBRARY_PATH {}", "read answer"),
    "tcsh": (".tcshrc", "source {}", "setenv LD_LIBRARY_PATH {}", "set answer = $<"),
}
SHELLS = [
    name if name in ("bash", "dash") else pytest.param(name, marks=pytest.mark.system)
    for name in SYNTAX
]


def use(box, shell, *lines):
    box.env["SHELL"] = shutil.which(shell)
    assert box.env["SHELL"], f"{shell} is not installed"
    return write(box.home / SYNTAX[shell][0], "".join(line + "\n" for line in lines))


def origin(report):
    finding = report["findings"][0]
    assert (finding["code"], finding["proven"]) == ("library-not-on-path", True), said(report)
    return finding["origin"] and (finding["origin"]["file"], finding["origin"]["line"])
