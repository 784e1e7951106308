"""The manual page of each finding."""

import difflib

from .. import DoctorError
from ..model.codes import Code
from ..model.text import listed


def codes() -> list[str]:
    """In the order of their rank."""
    return [code.value for code in Code]


def page(code: str) -> str:
    if code not in codes():
        raise DoctorError(f"There is no finding called '{code}'; {suggestion(code)}.")
    return f"{code}\n\n{Code(code).page}"


def suggestion(word: str) -> str:
    known = codes()
    containing = [code for code in known if len(word) > 2 and word in code]
    near = list(dict.fromkeys(containing + difflib.get_close_matches(word, known, cutoff=0.7)))
    if not near:
        return "`explain` alone lists the codes"
    return f"the nearest {'is' if len(near) == 1 else 'are'} {listed(near[:6])}"


def index() -> str:
    width = max(map(len, codes())) + 2
    return "\n".join(f"{code.value:{width}}{_meaning(code)}" for code in Code)


def as_markdown() -> str:
    """The whole of docs/findings.md."""
    rows = [f"| [`{code}`](#{code}) | {_meaning(code)} |" for code in Code]
    blocks = [
        "# Findings",
        "<!-- Written by scripts/write_findings_page.py from model/codes.py. -->",
        "`explain CODE` prints the same pages. Where several codes fit a fault, the one higher in\n"
        "this table is given.",
        "\n".join(["| Code | Meaning |", "|---|---|", *rows]),
        *(f"## {code}\n\n{code.page}" for code in Code),
    ]
    return "\n\n".join(blocks) + "\n"


def _meaning(code: Code) -> str:
    return " ".join(code.page.partition("\n\n")[0].split())
