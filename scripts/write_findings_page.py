"""Writes docs/findings.md from model/codes.py. Run it after changing a page."""

from pathlib import Path

from jupyter_gpu_doctor.logs import manual

if __name__ == "__main__":
    page = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
    page.write_text(manual.as_markdown(), encoding="utf-8")
