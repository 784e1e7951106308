"""Imports point the way that the data flows."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import jupyter_gpu_doctor
from jupyter_gpu_doctor import rules
from jupyter_gpu_doctor.admin import received
from jupyter_gpu_doctor.logs import manual
from jupyter_gpu_doctor.model.finding import Finding
from jupyter_gpu_doctor.model.report import assemble

PACKAGE = Path(jupyter_gpu_doctor.__file__).parent
# A module may import from its own layer and from those above it in this list.
LAYERS = [
    "facts shapes text redaction variables options",
    "probe frameworks",
    "xid target changes activation fixability witness",
    "collect snapshot",
    "compatibility availability outcome phrases candidates case finding",
    "experiment rules comparison observation witnesses investigation",
    "conclusions report manual",
    "render gaps diagnosis logs explain",
    "repair sweep",
    "commands",
    "cli magic widget server relayed __main__",
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def imports(path):
    """The package's own top-level names that a file imports, and the outside ones."""
    inside, outside = set(), set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            outside |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            outside.add(node.module.split(".")[0])
        elif isinstance(node, ast.ImportFrom) and path.parents[node.level - 1] == PACKAGE:
            names = [node.module] if node.module else [alias.name for alias in node.names]
            inside |= {name.split(".")[0] for name in names} & RANKS.keys()
    return inside, outside


def modules():
    for path in PACKAGE.rglob("*.py"):
        if path != PACKAGE / "__init__.py":
            yield path.relative_to(PACKAGE).parts[0].removesuffix(".py"), path


def test_imports_point_one_way():
    backwards = [
        (path.name, other)
        for name, path in modules()
        for other in imports(path)[0]
        if RANKS[other] > RANKS[name]
    ]
    assert backwards == []


def test_rules_and_views_start_nothing():
    for name, path in modules():
        inside, outside = imports(path)
        if name in ("rules", "render"):
            assert "collect" not in inside, path
        if name not in ("collect", "probe"):
            assert "subprocess" not in outside, path


def test_the_probe_has_only_the_standard_library():
    for name, path in modules():
        if name in ("probe", "frameworks"):
            inside, outside = imports(path)
            assert inside <= {"facts", "probe", "frameworks"}, path
            assert outside <= sys.stdlib_module_names, path
            ast.parse(path.read_text(), feature_version=(3, 7))


def test_importing_the_package_imports_nothing_else():
    script = (
        "import sys; a = {*sys.modules}; import jupyter_gpu_doctor; print(*sys.modules.keys() - a)"
    )
    added = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(added) <= {"jupyter_gpu_doctor", "__future__"}


def test_the_codes_and_their_order_are_the_contracts():
    contract = """native-crash driver-hang job-without-gpu container-without-gpu no-gpu-hardware
    gpu-fault driver-not-loaded devices-hidden device-permission selinux-denied
    device-access-revoked driver-stub driver-version-mismatch uvm-unavailable driver-needs-reset
    fabric-not-ready mig-misconfigured gpu-busy devices-masked framework-forced-cpu
    different-interpreter package-conflict cpu-only-build driver-too-old
    gpu-architecture-unsupported path-set-too-late environment-not-activated loader-cache-stale
    library-shadowed restart-needed library-broken library-not-on-path library-wrong-version
    library-missing compiler-not-found soname-not-symlink devices-differ toolkit-mismatch
    shell-unavailable unsupported-platform harmless unexplained"""
    assert list(manual.codes()) == contract.split()


def test_every_code_is_one_that_a_sweep_accepts():
    for code in manual.codes():
        finding = Finding("a title", code=code)
        target = {"name": "a kernel", "pid": None, "kernelspec": None}
        sent = json.dumps(assemble("ok", "a summary", [finding], target=target))
        assert received.parsed(sent)["findings"][0]["code"] == code


def test_one_failing_rule_stops_no_other_and_is_reported(box, monkeypatch):
    def broken(case):
        raise KeyError("oops")

    every = [rules.Rule(0, "native-crash", broken), *rules.all_rules()]
    monkeypatch.setattr(rules, "all_rules", lambda: every)
    monkeypatch.chdir(box.home)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(box.driver))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    report = jupyter_gpu_doctor.diagnose(python=sys.executable, shell=False, timeout=120)
    assert (report["findings"][0]["code"], report["partial"]) == ("devices-masked", True)
    assert "The rule native-crash failed (KeyError: 'oops')." in report["limits"]
