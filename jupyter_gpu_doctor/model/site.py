"""What the site's settings mean for a kernel, and their words in a report."""

from .options import SiteSettings
from .report import Report
from .target import KernelSpec

ADVISES = "Your site advises"


def is_cpu_only(site: SiteSettings, name: str) -> bool:
    return name.lower() in map(str.lower, site.get("cpu_only", ()))


def keeps_to_the_cpu(site: SiteSettings, spec: KernelSpec | None) -> bool:
    """On purpose: by the settings, or by the kernelspec's own metadata."""
    if spec is None:
        return False
    ours = spec.other_keys.get("metadata", {}).get("gpudoctor")
    return is_cpu_only(site, spec.name) or (isinstance(ours, dict) and ours.get("cpu_only") is True)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def advice_for(site: SiteSettings, code: str | None) -> str | None:
    return _one_line(site.get("advice", {}).get(code or "", "")) or None


def advice_lines(site: SiteSettings, code: str) -> list[str]:
    advice = advice_for(site, code)
    return [f"{ADVISES}: {advice}"] if advice else []


def closing_words(site: SiteSettings, needs_help: bool) -> list[str]:
    desk = _one_line(site.get("help_desk", "")) if needs_help else ""
    return [*site.get("complaints", ()), *([f"Your help desk: {desk}"] if desk else [])]


def add_words(report: Report, site: SiteSettings) -> None:
    """The caller redacts it afterwards."""
    for finding in () if report["target"].get("cpu_only") else report["findings"]:
        finding["evidence"] += advice_lines(site, finding["code"])
    report["limits"] += closing_words(site, report["verdict"] != "ok")
