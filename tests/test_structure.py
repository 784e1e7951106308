"""Imports point the way that the data flows."""

import ast
import json
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest
from support.libraries import write

import jupyter_gpu_doctor
from jupyter_gpu_doctor import rules
from jupyter_gpu_doctor.admin import received
from jupyter_gpu_doctor.model.codes import Code
from jupyter_gpu_doctor.model.report import Finding, assemble

PACKAGE = Path(jupyter_gpu_doctor.__file__).parent
# A folder may import from itself and from those before it.
FOLDERS = [
    "probe",
    "model",
    "host",
    "remedies",
    "logs",
    "rules",
    "check",
    "render",
    "fix",
    "admin",
    "commands",
    "server",
]
ENTRY_POINTS = ["__init__", "__main__", "cli", "magic", "widget"]
TREES = {
    path.relative_to(PACKAGE).with_suffix("").as_posix(): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}


def running_nodes(node):
    """Without what only a type checker reads."""
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from running_nodes(child)


def imports(module):
    """The package's own names that it imports, as paths, and the other packages."""
    inside, outside = set(), set()
    package = ".".join(["top", *module.split("/")[:-1]])
    for node in running_nodes(TREES[module]):
        if isinstance(node, ast.Import):
            outside |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            outside.add(node.module.split(".")[0])
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package).split(".")[1:]
            inside |= {"/".join([*source, alias.name]) for alias in node.names}
    return inside, outside


def folder_of(name):
    return name.split("/")[0]


def importers_of(*prefixes):
    return {m for m in TREES if any(name.startswith(prefixes) for name in imports(m)[0])}


def test_only_the_entry_points_are_loose():
    assert {folder_of(module) for module in TREES} == {*FOLDERS, *ENTRY_POINTS}


def test_imports_point_one_way():
    ranks = {name: rank for rank, name in enumerate([*FOLDERS, *reversed(ENTRY_POINTS)])}
    backwards = [
        (module, name)
        for module in TREES
        for name in imports(module)[0]
        if ranks.get(folder_of(name), 0) > ranks[folder_of(module)]
    ]
    assert backwards == []


def test_rules_remedies_and_views_start_nothing():
    assert not {"rules", "remedies", "render"} & set(map(folder_of, importers_of("host")))
    starters = {folder_of(module) for module in TREES if "subprocess" in imports(module)[1]}
    assert starters == {"host", "probe"}


@pytest.mark.parametrize("name", ["glibc", "windows"])
def test_one_place_chooses_the_loader(name):
    outside = {m for m in importers_of(f"probe/loaders/{name}") if f"/{name}/" not in m}
    assert outside == {"probe/loaders/system"}


def test_a_check_reaches_a_vendor_only_through_the_registry():
    users = set(map(folder_of, importers_of("probe/vendors/nvidia")))
    assert not users & {"host", "check", "render", "fix", "admin", "commands", "server"}


def test_no_class_is_named_twice_and_no_function_is_named_of():
    nodes = [node for tree in TREES.values() for node in ast.walk(tree)]
    classes = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, number in classes.items() if number > 1] == []
    assert "of" not in {node.name for node in nodes if isinstance(node, ast.FunctionDef)}


def test_the_probe_has_only_the_standard_library():
    for module in (module for module in TREES if folder_of(module) == "probe"):
        inside, outside = imports(module)
        assert set(map(folder_of, inside)) <= {"probe", "pynvml"}, module
        assert outside <= sys.stdlib_module_names, module
        ast.parse((PACKAGE / f"{module}.py").read_text(), feature_version=(3, 7))
        named = {node.name for node in running_nodes(TREES[module]) if isinstance(node, ast.alias)}
        assert not named & {"Literal", "TypedDict", "Protocol", "Final"}, module  # new in 3.8


def test_importing_the_package_imports_nothing_else():
    script = (
        "import sys; a = {*sys.modules}; import jupyter_gpu_doctor; print(*sys.modules.keys() - a)"
    )
    added = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(added) <= {"jupyter_gpu_doctor", "__future__"}


def test_the_first_probes_start_before_the_later_steps_are_imported():
    script = "import sys, jupyter_gpu_doctor.commands.checking; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = {name.partition(".")[2] for name in loaded if name.startswith("jupyter_gpu_doctor.")}
    assert "check.observe" in ours
    assert not ours & {"model.facts", "model.case", "model.codes", "remedies", "rules", "render"}


@pytest.mark.interpreter
def test_the_probe_does_without_the_modules_that_it_puts_off(box, monkeypatch):
    refusal = "import sys; sys.modules['typing'] = sys.modules['ctypes.util'] = None"
    write(box.home / "hooks/sitecustomize.py", refusal)
    monkeypatch.chdir(box.home)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(box.driver))
    monkeypatch.setenv("PYTHONPATH", str(box.home / "hooks"))
    report = jupyter_gpu_doctor.diagnose(python=sys.executable, shell=False, timeout=120)
    assert (report["verdict"], len(report["kernel"]["nvml_gpus"])) == ("ok", 1)


def test_the_codes_and_their_order_are_the_contracts():
    contract = """native-crash driver-hang job-without-gpu container-without-gpu wrong-gpu-vendor
    no-gpu-hardware gpu-fault driver-not-loaded devices-hidden device-permission selinux-denied
    device-access-revoked driver-stub driver-version-mismatch uvm-unavailable driver-needs-reset
    fabric-not-ready mig-misconfigured gpu-busy devices-masked framework-forced-cpu
    different-interpreter package-missing package-conflict cpu-only-build driver-too-old
    gpu-architecture-unsupported path-set-too-late environment-not-activated loader-cache-stale
    library-shadowed restart-needed library-broken library-not-on-path library-wrong-version
    library-missing compiler-not-found work-on-cpu soname-not-symlink devices-differ
    toolkit-mismatch shell-unavailable unsupported-platform harmless unexplained"""
    assert list(Code) == contract.split()


def test_every_code_is_one_that_a_sweep_accepts():
    for code in Code:
        finding = Finding("a title", code=code)
        target = {"name": "a kernel", "pid": None, "kernelspec": None}
        sent = json.dumps(assemble("ok", "a summary", [finding], target=target))
        assert received.parsed(sent)["findings"][0]["code"] == code


def test_one_failing_rule_stops_no_other_and_is_reported(box, monkeypatch):
    def broken(case):
        raise KeyError("oops")

    every = [rules.Rule(Code.NATIVE_CRASH, broken), *rules.all_rules("nvidia")]
    monkeypatch.setattr(rules, "all_rules", lambda vendor: every)
    monkeypatch.chdir(box.home)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(box.driver))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    report = jupyter_gpu_doctor.diagnose(python=sys.executable, shell=False, timeout=120)
    assert (report["findings"][0]["code"], report["partial"]) == ("devices-masked", True)
    assert "The rule native-crash failed (KeyError: 'oops')." in report["limits"]
