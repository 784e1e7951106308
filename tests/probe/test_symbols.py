"""A library with the right name that lacks what the framework takes from it."""

import subprocess
import sys

import pytest
from support import libraries
from support.kernels import errors, said
from support.libraries import compiled, library

NCCL = "libnccl.so.2"
OLD = "int ncclGetVersion(void) { return 0; }"
NEW = OLD + " int ncclCommRegister(void) { return 0; }"
USER = "int ncclCommRegister(void); int use(void) { return ncclCommRegister(); }"
VERSIONED = ["-Wl,--default-symver"]


def torch(gpu, source=USER, built_with=(), flags=()):
    """Returns its CUDA library, which searches LD_LIBRARY_PATH and then the wheels."""
    root = libraries.torch(gpu.use_site(), needs=["libcudart.so.12"])
    gpu.wheels = libraries.toolkit(gpu.site / "nvidia/cu12/lib", ["libcudart.so.12"])
    flags = [compiled(NCCL, *built_with, source=NEW), *flags]
    runpath = "$ORIGIN/../../nvidia/cu12/lib"
    return library(root / "lib", "libtorch_cuda.so", source=source, flags=flags, runpath=runpath)


def complaint(gpu, user):
    """The real loader's, or nothing."""
    code = "import ctypes, sys\ntry: ctypes.CDLL(sys.argv[1])\nexcept OSError as e: print(e)"
    env = {name: str(value) for name, value in gpu.env.items()}
    return subprocess.check_output([sys.executable, "-c", code, user], env=env, text=True).strip()


@pytest.mark.sampled
@pytest.mark.parametrize("hashes", ["gnu", "sysv"])
def test_the_only_copy_is_too_old(gpu, hashes):
    user = torch(gpu, flags=[f"-Wl,--hash-style={hashes}"])
    library(gpu.wheels, NCCL, source=OLD)
    report = gpu.check()
    assert errors(report) == ["library-wrong-version"]
    assert f"Loading fails with: {complaint(gpu, user)}" in report["findings"][0]["evidence"]
    assert "nvidia-nccl-cu12" in said(report["findings"][0]["fix"])


@pytest.mark.full
@pytest.mark.parametrize("variable", ["LD_PRELOAD", "LD_LIBRARY_PATH"])
def test_an_older_copy_wins(gpu, variable):
    user = torch(gpu)
    library(gpu.wheels, NCCL, source=NEW)
    assert (complaint(gpu, user), gpu.check()["findings"]) == ("", [])
    old = library(gpu.root / "old", NCCL, source=OLD)
    gpu.env[variable] = old if variable == "LD_PRELOAD" else f"{old.parent}:{gpu.driver}"
    report = gpu.check()
    assert (errors(report), report["findings"][0]["proven"]) == (["library-shadowed"], True)
    assert f"taken off {variable}" in report["findings"][0]["proof"]


@pytest.mark.full
def test_a_folder_whose_copy_is_too_old_proves_nothing(gpu):
    torch(gpu)
    old = library(gpu.root / "old", NCCL, source=OLD)
    gpu.bashrc(f"export LD_LIBRARY_PATH={old.parent}:$LD_LIBRARY_PATH")
    report = gpu.check()
    assert errors(report) == ["library-wrong-version"]
    assert not report["findings"][0]["proven"]
    assert "undefined symbol: ncclCommRegister" in said(report["findings"][0])


@pytest.mark.full
def test_a_link_to_a_release_whose_symbols_have_another_version(gpu):
    user = torch(gpu, built_with=VERSIONED)
    library(gpu.wheels, "libnccl.so.3", source=NEW, flags=VERSIONED)
    (gpu.wheels / NCCL).symlink_to("libnccl.so.3")
    report = gpu.check()
    assert errors(report) == ["library-wrong-version"]
    assert "version `libnccl.so.2' not found" in complaint(gpu, user)
    assert "version `libnccl.so.2' not found" in said(report["findings"][0])


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("source", "provided"),
    [
        ("__attribute__((weak)) " + USER, OLD),
        (USER, NEW + ' int puts(const char *); void use_libc(void) { puts(""); }'),
    ],
    ids=["weak", "unversioned"],
)
def test_what_the_loader_lets_through_is_no_fault(gpu, source, provided):
    user = torch(gpu, source, built_with=VERSIONED)
    library(gpu.wheels, NCCL, source=provided)
    assert (complaint(gpu, user), gpu.check()["findings"]) == ("", [])


@pytest.mark.full
def test_the_frameworks_own_functions_are_not_the_librarys(gpu):
    torch(gpu, "int nccl_helper(void); int use(void) { return nccl_helper(); }")
    library(gpu.wheels, NCCL, source=OLD)
    assert gpu.check()["findings"] == []


@pytest.mark.full
def test_what_another_of_the_frameworks_files_takes(gpu):
    host = "libnvshmem_host.so.3"
    source = "int nvshmem_free(void); int use(void) { return nvshmem_free(); }"
    own = library(gpu.site / "torch/lib", "libtorch_nvshmem.so", source=source, needs=[host])
    torch(gpu, flags=[compiled(own.name)])
    library(gpu.wheels, NCCL, source=NEW)
    library(gpu.wheels, host, source="int nvshmem_malloc(void) { return 0; }")
    report = gpu.check()
    assert errors(report) == ["library-wrong-version"]
    assert "libtorch_nvshmem.so: undefined symbol: nvshmem_free" in said(report["findings"])
