"""What the user has to do, where `fix` cannot or after it has done its part."""

import socket

from ..model.case import Case
from ..model.finding import Advice, Finding

_INDENT = "    "


def next_kernel(display_name: str, is_new: bool) -> list[str]:
    """A restart reuses the kernel.json that the server read when it first started the kernel."""
    if is_new:
        return [
            "To use it (the notebook's variables will be lost):",
            "1. Reload the browser's page.",
            f'2. Choose Kernel > Change Kernel, and select "{display_name}".',
        ]
    return [
        "A running kernel does not have it, and Restart does not re-read kernel.json. So:",
        "1. Choose Kernel > Shut Down Kernel (the notebook's variables will be lost).",
        f'2. Choose Kernel > Change Kernel, and select "{display_name}".',
    ]


def _needs_an_admin(advice: Advice) -> bool:
    return "admin" in advice.text or "sudo " in " ".join([advice.text, *advice.commands])


def _spelled_out(advice: Advice, finding: Finding, case: Case) -> list[str]:
    lines = [advice.text, *(_INDENT + command for command in advice.commands)]
    if not _needs_an_admin(advice):
        return lines
    user = case.target.exec_env.get("USER") or case.target.exec_env.get("LOGNAME")
    place = f"{user}@{socket.gethostname()}" if user else socket.gethostname()
    message = [
        f"My Jupyter kernels ({place}) get no GPU.",
        f"jupyter-gpu-doctor reports {finding.code}: {finding.title}.",
        *finding.evidence[:2],
        f"It advises: {advice.text}",
        *(_INDENT + command for command in advice.commands),
    ]
    return [*lines, "A message to send to your admin:", *(_INDENT + line for line in message)]


def lasting(finding: Finding, case: Case) -> list[str]:
    advice = finding.fix.lasting if finding.fix else None
    return _spelled_out(advice, finding, case) if advice else []


def by_hand(finding: Finding, case: Case) -> list[str]:
    lines = [f"The cause ({finding.code}): {finding.title}."]
    if finding.fix:
        lines += _spelled_out(Advice(finding.fix.text, finding.fix.commands), finding, case)
    return lines + lasting(finding, case)
