"""Writes docs/findings.md from model/codes.py. Run it after changing a page."""

from pathlib import Path

from jupyter_gpu_doctor.model.codes import Code


def as_markdown():
    """The whole of docs/findings.md."""
    rows = [f"| `{code}` | {code.meaning} |" for code in Code]
    blocks = [
        "# Findings",
        "<!-- Written by scripts/write_findings_page.py from model/codes.py. -->",
        "`jupyter gpudoctor explain CODE` says why each happens, and what to do. Where several\n"
        "codes fit a fault, the one higher in this table is given.",
        "\n".join(["| Code | What is wrong |", "|---|---|", *rows]),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    page = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
    page.write_text(as_markdown(), encoding="utf-8")
