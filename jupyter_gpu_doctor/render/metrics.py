"""A sweep as Prometheus text. No label takes its value from a user, so their number is bounded."""

from collections import Counter
from datetime import datetime

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from ..model.codes import Code
from ..model.report import GROUP_KINDS, HolderJson, SweepJson

_LONG_IDLE = 3600


def as_prometheus(sweep: SweepJson) -> str:
    registry = CollectorRegistry()

    def gauge(name: str, text: str, values: dict[str, float] | float, label: str = "") -> None:
        """The label `sweep` lets the files of several sweeps lie in one collector's folder."""
        labels = ["sweep", label] if label else ["sweep"]
        metric = Gauge(f"gpudoctor_{name}", text, labels, registry=registry)
        for value, number in values.items() if isinstance(values, dict) else [("", values)]:
            metric.labels(*[sweep["kind"], value][: len(labels)]).set(number)

    verdicts: Counter[str] = Counter(dict.fromkeys(GROUP_KINDS, 0))
    codes: Counter[str] = Counter()
    for group in sweep["groups"]:
        verdicts[group["kind"]] += len(group["reports"])
        if group["code"]:  # a user's server may send any code
            codes[group["code"] if group["code"] in list(Code) else "other"] += len(
                group["reports"]
            )
    gauge("kernels", "Kernels or kernelspecs, by verdict.", dict(verdicts), "verdict")
    gauge("causes", "Kernels or kernelspecs, by their first error or warning.", dict(codes), "code")
    if sweep["holders"] is not None:
        held: dict[str, float] = dict.fromkeys(("kernel", "idle-kernel", "other"), 0)
        for holder in sweep["holders"]:
            held[_kind_of(holder, sweep)] += (holder["mebibytes"] or 0) << 20
        text = "GPU memory held by kernels, by those idle for an hour, and by other processes."
        gauge("gpu_memory_held_bytes", text, held, "holder")
    if host := sweep["host_check"]:
        gauge("host_ok", "Whether the host's driver was seen to work.", host["verdict"] == "ok")
    gauge("sweep_complete", "Whether the sweep reached every kernel.", sweep["complete"])
    ended = datetime.fromisoformat(sweep["time"]).timestamp()
    gauge("sweep_timestamp_seconds", "When the sweep ended.", ended)
    return generate_latest(registry).decode()


def _kind_of(holder: HolderJson, sweep: SweepJson) -> str:
    if holder["report"] is None:
        return "other"
    idle = sweep["reports"][holder["report"]]["target"].get("idle_seconds") or 0
    return "idle-kernel" if idle >= _LONG_IDLE else "kernel"
