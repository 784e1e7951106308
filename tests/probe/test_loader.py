"""The explanation of the loader, held to what glibc really loads."""

import io
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from support import libraries

from jupyter_gpu_doctor.probe.loaders.glibc import elf, ldcache
from jupyter_gpu_doctor.probe.runtime import files

NAMES = [f"libt{index}.so.1" for index in range(4)]
OPEN = "#include <dlfcn.h>\nint open_it(char *name) { return !!dlopen(name, RTLD_NOW); }"
MAPPED = """
def mapped():
    paths = {line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")}
    return sorted(path for path in paths if "/libt" in path and ".so.1" in path)
"""
TRUTH = (
    MAPPED
    + """
import ctypes, json, sys
caller, linked, wanted = sys.argv[1], sys.argv[2] == "linked", sys.argv[3]
try:
    library = ctypes.CDLL(caller)
    loads = linked or bool(library.open_it(wanted.encode()))
except OSError:
    loads = False
print(json.dumps({"loads": loads, "files": mapped()}))
"""
)
DOCTOR = (
    MAPPED
    + """
import json, os, sys
from jupyter_gpu_doctor.probe.loaders.glibc import elf, loader, search
loader.workers.step = lambda *what: None
caller, linked, wanted = sys.argv[1], sys.argv[2] == "linked", sys.argv[3]
chain, it = [search.Loaded(caller, elf.read(caller))], loader.GlibcLoader()
steps = it.plan([wanted], chain, linked)
sound = all(step.found.elf for step in steps)
files = sorted(os.path.realpath(s.found.path) for s in steps if sound and "libt" in s.name)
loads = it.load([wanted], [caller], linked, "test")
print(json.dumps([{"loads": sound, "files": files}, {"loads": loads, "files": mapped()}]))
"""
)


def random_layout(root, rng):
    """A caller and four libraries, in copies good and bad, with every kind of search path."""
    folders = [root / f"d{index}" for index in range(5)]

    def search_path(origin):
        picks = rng.sample(range(5), rng.randint(1, 4))
        return ":".join(rng.choice([f"{origin}/d{i}", f"{root}/d{i}/"]) for i in picks)

    def build(path, soname, needs, origin, source=""):
        arguments = ["-Wl,--no-as-needed", *map(libraries.compiled, needs)]
        if tags := rng.choice([None, "disable", "disable", "enable"]):
            arguments.append(f"-Wl,--{tags}-new-dtags,-rpath,{search_path(origin)}")
        own = libraries.write(root / "own.c", source)
        libraries.simulated_gpu.compile_library(path, soname, own, *arguments)

    for folder in folders:
        folder.mkdir()
    for index, name in enumerate(NAMES):
        for folder in rng.sample(folders, rng.randint(1, 3)):
            kinds = ["good"] * 14 + ["special", "empty", "text", "dangling", "loop", "foreign"]
            kind, path = rng.choice(kinds), folder / name
            needs = [other for other in NAMES[index + 1 :] if rng.random() < 0.45]
            if kind == "special":
                build(folder / "glibc-hwcaps/x86-64-v2" / name, name, needs, "${ORIGIN}/../../..")
            if kind in ("good", "special", "foreign"):
                build(path, name, needs, "$ORIGIN/..")
            if kind == "foreign":
                data = path.read_bytes()
                path.write_bytes(data[:18] + b"\x16\x00" + data[20:])  # e_machine: s390
            elif kind in ("empty", "text"):
                path.write_text("not a library\n" * 20 * (kind == "text"))
            elif kind in ("dangling", "loop"):
                path.symlink_to(name if kind == "loop" else "gone")
    linked = rng.random() < 0.5
    build(root / "caller.so", "caller.so", NAMES[:1] * linked, "$ORIGIN", OPEN)
    entries = [
        rng.choice([str(f), f.name, f"{f}//"]) for f in rng.sample(folders, rng.randint(0, 4))
    ]
    entries.insert(0, rng.choice([f"{root}/absent", ""]))
    env = {"LD_LIBRARY_PATH": rng.choice(":;").join(entries)}
    return [root / "caller.so", "linked" if linked else "opened", NAMES[0]], env


SEEDS = [
    pytest.param(seed, marks=[pytest.mark.full] * (seed >= 8))
    for seed in range(int(os.environ.get("LOADER_LAYOUTS", 40)))
]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_layouts_resolve_as_glibc_does(tmp_path, seed):
    arguments, env = random_layout(tmp_path, random.Random(seed))

    def ask(script):
        command = [sys.executable, "-c", script, *arguments]
        return json.loads(subprocess.check_output(command, env=env, cwd=tmp_path))

    truth, (explained, loaded) = ask(TRUTH), ask(DOCTOR)
    assert explained == truth
    assert loaded == truth


@pytest.mark.parametrize("tags", [{"rpath": "/a:$ORIGIN"}, {"runpath": "/b"}, {}])
def test_elf_reading_agrees_with_pyelftools(tmp_path, tags):
    path = libraries.library(tmp_path, "libx.so.3", needs=["liby.so.1"], **tags)
    for file in (path, Path(sys.executable).resolve()):
        with open(file, "rb") as stream:
            dynamic = ELFFile(stream).get_section_by_name(".dynamic")
            theirs = {
                name: [getattr(tag, name) for tag in dynamic.iter_tags(f"DT_{name.upper()}")]
                for name in ("needed", "soname", "rpath", "runpath")
            }
        ours = elf.read(str(file))
        assert list(ours.needed) == theirs.pop("needed")
        assert {name: getattr(ours, name) for name in theirs} == {
            name: values[0] if values else None for name, values in theirs.items()
        }


def test_mangled_files_are_refused_and_never_crash_the_parsers():
    rng = random.Random(0)
    library, cache = libraries.compiled("libx.so.3").read_bytes(), Path(ldcache.CACHE).read_bytes()
    refused = 0
    for _ in range(1500):
        data = bytearray(library[: rng.choice([len(library), rng.randrange(len(library))])])
        for _ in range(8):
            at = rng.randrange(min(700, len(data)) or 1)
            data[at : at + 1] = rng.randbytes(1)
        try:
            elf.parse(io.BytesIO(data), len(data))
        except files.DamagedFile:
            refused += 1
    assert 0 < refused < 1500
    for _ in range(50):
        data = bytearray(cache[: rng.randrange(len(cache))])
        data[20:60] = rng.randbytes(40) if rng.random() < 0.5 else data[20:60]
        assert isinstance(ldcache.parse(bytes(data)), dict)
