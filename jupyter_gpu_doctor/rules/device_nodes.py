"""What every maker's rules say of device nodes that do not open."""

import stat
from collections.abc import Sequence

from ..model.assess import Kind, Symptom, barring
from ..model.case import Case
from ..model.facts import Access, Host, Node
from ..model.remedy import Remedy
from ..model.report import Finding
from ..model.text import listed
from ..remedies import launchers

CLOSED_TO_THE_KERNEL = Symptom(Kind.NODES_CLOSED)
REFUSALS = ("EACCES", "EPERM")
_WITH_THE_USERS_GROUPS = (None, *launchers.AS_THE_USER, *launchers.SANDBOXES)


def paths(nodes: Sequence[Node]) -> str:
    return listed((f"/dev/{node['name']}" for node in nodes), 2)


def open_error(host: Host, name: str | None) -> str | None:
    return host["access"]["errors"].get(name or "") if host["access"] else None


def refused(host: Host) -> list[Node]:
    """The nodes whose refusal leaves no GPU."""
    closed = [it["name"] for it in host["nodes"] if open_error(host, it["name"]) in REFUSALS]
    return barring(host["nodes"], closed)


def despite_the_mode(host: Host) -> list[Node]:
    return [it for it in refused(host) if it["allowed"] or open_error(host, it["name"]) == "EPERM"]


def closed_by_the_mode(
    case: Case,
    access: Access,
    nodes: Sequence[Node],
    explains: frozenset[Symptom],
    answers: list[str],
    to_open: Remedy,
) -> Finding:
    """`to_open` is for nodes that no group of users may open."""
    node = nodes[-1]  # the one that all GPUs share, if it is among them
    user, group = access["user"], access["groups"].get(node["name"], str(node["gid"]))
    mode = stat.filemode(stat.S_IFCHR | node["mode"])
    evidence = [
        f"/dev/{node['name']} belongs to the group {group}, and its permissions are {mode}."
    ]
    if node["allowed_to_kernel"]:
        evidence.append("The kernel itself has that group, and only this check lacks it.")
        fix = Remedy("Run %gpudoctor in the notebook, or check again from a new login.")
    elif node["mode"] & 0o060 != 0o060 or group == "root":
        evidence.append("No group that a user could join may use that file.")
        fix = to_open
    elif group in access["member_of"] and case.target.container in _WITH_THE_USERS_GROUPS:
        evidence.append(f"{user} is in {group}, but the Jupyter server started without that group.")
        fix = Remedy(
            "Log out and in, and start the Jupyter server again, since a new kernel alone keeps "
            "the old groups. So do tmux, screen and VS Code's server, until you end them."
        )
    else:
        evidence.append(f"The kernel runs as {user}, without that group.")
        fix = launchers.join_group(case.target, user, group, node["gid"])
    title = f"this user may not open the GPU's device files ({paths(nodes)})"
    return Finding(title, evidence + answers, explains | {CLOSED_TO_THE_KERNEL}, fix=fix)
