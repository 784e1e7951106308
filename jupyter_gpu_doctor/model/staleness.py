"""What a running kernel holds against a subject that works in a fresh process."""

from .assess import Kind, Subject, Symptom
from .facts import Inside
from .notebook import Recheck

_UNASKED = {
    "hung": "a copy of the kernel gave no answer in time",
    "refused": "the system would not make a copy of the kernel",
    "impossible": "Windows cannot make a copy of a running kernel",
}


def symptoms(subject: Subject, inside: Inside | None, recheck: Recheck | None) -> set[Symptom]:
    gave_up = [name for said in (inside, recheck) if said for name in said.get("gave_up", ())]
    found = {Symptom(Kind.STALE_FRAMEWORK, subject.name)} if subject.name in gave_up else set()
    if recheck is None:
        return found
    if recheck["driver_code"]:
        found.add(Symptom(Kind.STALE_DRIVER))
    if failed_runtimes(subject, recheck):
        found.add(Symptom(Kind.STALE_RUNTIME, subject.name))
    if any(map(subject.library, recheck["unreachable"])):
        found.add(Symptom(Kind.STALE_PATH))
    return found


def failed_runtimes(subject: Subject, recheck: Recheck) -> dict[str, int]:
    """A framework is held back only by its own copy, and a program, which starts anew, by none."""
    own = {library["real_path"] for library in subject.libraries if subject.framework}
    failed = recheck.get("runtimes", {}).items()
    return {path: code for path, code in failed if path in own or not subject.name}


def doubt(recheck: Recheck | None) -> str | None:
    """Newer drivers do this to a copy once they have failed, though the kernel may try anew."""
    if recheck and recheck.get("ending") == "crashed":
        return "a copy of this kernel crashed when it asked for the GPU"
    if recheck and recheck.get("copy_rejected"):
        return "the driver refused a copy of this kernel"
    if recheck and recheck.get("has_loaded_driver"):
        return "this kernel has changed which GPUs it may see, and has got none from the driver"
    return None


def limits(recheck: Recheck | None) -> list[str]:
    reason = _UNASKED.get(recheck.get("ending", "")) if recheck else None
    said = f"Whether the kernel gave up on the GPU earlier is not known, since {reason}."
    return [said] if reason else []
