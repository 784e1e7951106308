"""The driver, its mask, and what a running kernel remembers."""

from pathlib import Path

import pytest
import simulated_gpu
from support import libraries
from support.kernels import assert_no_alarm, codes, errors, said
from support.machine import on_machine
from support.mounts import needs_fuse, network_mount

# In a fork after a failure, these crash, refuse and try anew.
GENERATIONS = [simulated_gpu.VERSION, "550.163.01", "535.183.01"]
START_CUDA = "import ctypes, os; cuda = ctypes.CDLL('libcuda.so.1'); print(cuda.cuInit(0))"


def test_with_no_framework_the_driver_decides(gpu):
    report = gpu.check()
    assert (report["verdict"], report["findings"]) == ("ok", [])
    assert "only the driver" in report["summary"]
    (cuda,), (nvml,) = report["kernel"]["gpus"], report["kernel"]["nvml_gpus"]
    assert (cuda["uuid"], cuda["pci"]) == (nvml["uuid"], nvml["pci"])


@pytest.mark.full
def test_nvml_is_not_needed_to_be_healthy(gpu):
    (gpu.driver / "libnvidia-ml.so.1").unlink()
    assert_no_alarm(gpu.check())


def test_a_crash_names_the_signal_and_the_call_and_spares_the_kernel(gpu):
    gpu.hardware(INIT_CRASH=1)
    with gpu.kernel() as kernel:
        report = kernel.check()
        assert kernel.run("print('alive')") == "alive"
    assert errors(report) == ["native-crash"]
    assert "(SIGSEGV) in cuInit" in report["findings"][0]["title"]
    assert report["kernel"]["nvml_gpus"]


@pytest.mark.full
def test_a_crash_that_a_preloaded_library_causes_is_proven(gpu):
    source = "#include <stdlib.h>\nchar *strsep(char **a, const char *b) { abort(); }"
    gpu.env["LD_PRELOAD"] = libraries.library(gpu.root, "libhook.so", source=source)
    gpu.env["CUDA_VISIBLE_DEVICES"] = "0"  # which makes the simulated driver call strsep
    gpu.bashrc("export CUDA_VISIBLE_DEVICES=0")
    finding = gpu.check()["findings"][0]
    assert (finding["code"], "SIGABRT" in finding["title"]) == ("native-crash", True)
    assert "libhook.so taken off LD_PRELOAD" in finding["proof"]


def test_a_hang_is_unknown_and_no_error(gpu):
    gpu.hardware(INIT_SLEEP=600)
    report = gpu.check("--timeout", "8", "--no-shell")
    assert (report["verdict"], codes(report)) == ("unknown", ["driver-hang"])
    assert "cuInit" in report["findings"][0]["title"]


@pytest.mark.full
def test_a_slow_driver_is_no_hang(gpu):
    gpu.hardware(INIT_SLEEP=1)
    assert codes(gpu.check()) == []


def test_the_stub_wins(gpu):
    stubs = libraries.stub_driver(gpu.root / "cuda/stubs")
    gpu.kernelspec({"LD_LIBRARY_PATH": f"{stubs}:${{LD_LIBRARY_PATH}}"})
    report = gpu.check_in_kernel()
    finding = report["findings"][0]
    assert (codes(report), finding["proven"]) == (["driver-stub"], True)
    assert finding["origin"]["file"].endswith("kernel.json")


@pytest.mark.full
def test_a_stub_behind_the_driver_is_no_fault(gpu):
    gpu.path_for_both(gpu.driver, libraries.stub_driver(gpu.root / "cuda/stubs"))
    assert codes(gpu.check()) == []


@pytest.mark.sampled
@pytest.mark.parametrize("mask", ["", "-1", "all", "1", "GPU-ffff", "0,0"])
def test_masks_that_leave_nothing(gpu, mask):
    gpu.env["CUDA_VISIBLE_DEVICES"] = mask
    report = gpu.check()
    assert (codes(report), report["findings"][0]["proven"]) == (["devices-masked"], True)


@pytest.mark.sampled
@pytest.mark.parametrize("mask", ["0", "0,9", "GPU-a0"])
def test_masks_that_leave_the_gpu(gpu, mask):
    gpu.env["CUDA_VISIBLE_DEVICES"] = mask
    assert codes(gpu.check()) == []


@pytest.mark.full
def test_a_mask_is_traced_to_what_sets_it(gpu):
    def origin(*cells):
        found = gpu.check_in_kernel(*cells)["findings"][0]["origin"]
        return found["file"], found["line"]

    assert origin("1", "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '-1'") == ("In[2]", 2)
    gpu.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    assert origin() == ("~/.local/share/jupyter/kernels/ml/kernel.json", None)
    script = libraries.write(gpu.home / "wrap.sh", 'set -e\nexport CUDA_VISIBLE_DEVICES=""\n"$@"\n')
    gpu.kernelspec(wrapper=["/bin/sh", script])
    assert origin() == ("~/wrap.sh", 2)


@pytest.mark.full
def test_a_mask_that_both_sides_get_from_the_rc_file(gpu):
    gpu.env["CUDA_VISIBLE_DEVICES"] = "3"
    gpu.bashrc("export CUDA_VISIBLE_DEVICES=3")
    finding = gpu.check()["findings"][0]
    assert (finding["proven"], finding["origin"]["line"]) == (True, 4)


def test_other_gpus_than_the_shell_unless_a_scheduler_granted_them(gpu):
    gpu.gpus(4)
    gpu.env["CUDA_VISIBLE_DEVICES"] = "2"
    report = gpu.check()
    assert (report["verdict"], codes(report)) == ("ok", ["devices-differ"])
    gpu.env |= {"SLURM_JOB_ID": "81", "SLURM_JOB_GPUS": "2"}
    report = gpu.check()
    assert codes(report) == []
    assert report["shell"]["gpus"] == report["kernel"]["gpus"]


@pytest.mark.full
def test_a_fault_of_the_shell_alone_is_a_note(box):
    report = box.check_in_kernel(f"import ctypes; ctypes.CDLL('{box.driver}/libcuda.so.1')")
    assert report["verdict"] == "ok"
    assert [finding["severity"] for finding in report["findings"]] == ["note"]


def test_a_path_set_in_a_cell(box):
    with box.kernel() as kernel:
        kernel.run(f"%env LD_LIBRARY_PATH={box.driver}")
        report = kernel.check()
    finding = report["findings"][0]
    assert (codes(report), finding["proven"]) == (["path-set-too-late"], True)
    assert finding["origin"]["file"] == "In[1]"
    assert report["kernel"]["library_path"] == {"at_exec": [], "now": [str(box.driver)]}


@pytest.mark.full
def test_a_path_changed_in_a_cell_that_changes_no_outcome(gpu):
    assert codes(gpu.check_in_kernel("%env LD_LIBRARY_PATH=/elsewhere")) == []


@pytest.mark.full
def test_a_mask_set_after_cuda_started_takes_nothing_away(gpu):
    report = gpu.check_in_kernel(START_CUDA, "os.environ['CUDA_VISIBLE_DEVICES'] = ''")
    assert_no_alarm(report)
    assert len(report["kernel"]["gpus"]) == 1


def while_masked(kernel, code):
    kernel.run("%env CUDA_VISIBLE_DEVICES=-1")
    printed = kernel.run(code)
    kernel.run("import os; del os.environ['CUDA_VISIBLE_DEVICES']")
    return printed


def runtime(folder, soname="libcudart.so.12", version=12000):
    """Python that loads a simulated one, and Python that then prints its status."""
    flags = [simulated_gpu.SOURCES / "cudart.c", *simulated_gpu.driver_flags()]
    path = libraries.library(folder, soname, flags=[*flags, f"-DRUNTIME={version}"])
    load = f"import ctypes; ctypes.CDLL('libcuda.so.1'); runtime = ctypes.CDLL('{path}')"
    return load, "print(runtime.cudaGetDeviceCount(ctypes.byref(ctypes.c_int())))"


@pytest.mark.sampled
@pytest.mark.parametrize("version", GENERATIONS)
def test_the_runtime_remembers_a_failed_start(gpu, version):
    use_driver(gpu, version)
    load, count = runtime(gpu.root / "cuda")
    with gpu.kernel() as kernel:
        kernel.run(load)
        assert codes(kernel.check()) == []
        assert while_masked(kernel, count) == "100"  # so the check had not started CUDA here
        report = kernel.check()
        assert kernel.run(count) == "100"
    assert (report["verdict"], codes(report)) == ("broken", ["restart-needed"])
    assert "libcudart.so.12 still gives error 100" in said(report["findings"])


def use_driver(gpu, version):
    libraries.driver(gpu.driver, version, root=".machine")
    libraries.write(gpu.home / ".machine/sys/module/nvidia/version", version)


@pytest.mark.sampled
@pytest.mark.parametrize("version", GENERATIONS[:2])
def test_a_copy_that_the_driver_does_not_serve_is_no_pass(gpu, version):
    use_driver(gpu, version)
    with gpu.kernel() as kernel:
        assert while_masked(kernel, START_CUDA) == "100"
        report = kernel.check()
        assert (report["verdict"], codes(report)) == ("unknown", ["restart-needed"])
        assert kernel.run(START_CUDA) == "0"
        assert_no_alarm(kernel.check())


@pytest.mark.full
def test_an_older_driver_tries_anew(gpu):
    use_driver(gpu, GENERATIONS[2])
    with gpu.kernel() as kernel:
        assert while_masked(kernel, START_CUDA) == "100"
        assert_no_alarm(kernel.check())
        assert kernel.run(START_CUDA) == "0"


def driver_that(gpu, when_marked):
    """It works in a fresh process, and does this once a cell has called its `mark`."""
    source = f"""{libraries.HEADERS}static int marked;
        void mark(void) {{ marked = 1; }}
        int cuInit(int flags) {{ if (marked) {{ {when_marked}; }} return 0; }}
        int cuDeviceGetCount(int *n) {{ *n = 1; return marked ? 3 : 0; }}
        int cuDeviceGet(int *d, int i) {{ return *d = 0; }}"""
    libraries.library(gpu.driver, "libcuda.so.1", source=source)
    return "import ctypes; ctypes.CDLL('libcuda.so.1').mark()"


@pytest.mark.full
def test_a_driver_that_repeats_its_failure(gpu):
    report = gpu.check_in_kernel(driver_that(gpu, "return 100"))
    assert errors(report) == ["restart-needed"]
    assert_no_alarm(gpu.check_in_kernel(driver_that(gpu, "return 3")))


@pytest.mark.full
def test_a_copy_that_hangs_is_a_stated_limit(gpu):
    report = gpu.check_in_kernel(driver_that(gpu, "sleep(600)"), flags="--timeout 15")
    assert_no_alarm(report)
    assert "a copy of the kernel gave no answer" in said(report["limits"])


@pytest.mark.full
def test_a_copy_that_is_refused_is_a_stated_limit(gpu):
    no_memory = "import os\ndef refuse(): raise OSError(12, 'no memory')\nos.fork = refuse"
    report = gpu.check_in_kernel("import ctypes; ctypes.CDLL('libcuda.so.1')", no_memory)
    assert_no_alarm(report)
    assert "would not make a copy" in said(report["limits"])


@pytest.mark.full
def test_a_runtime_that_is_too_new_for_the_driver_needs_no_restart(gpu):
    use_driver(gpu, GENERATIONS[2])
    with gpu.kernel() as kernel:
        assert kernel.run("\n".join(runtime(gpu.root, "libcudart.so.13", 13000))) == "35"
        assert "restart-needed" not in codes(kernel.check())


@pytest.mark.full
def test_a_framework_is_held_back_by_its_own_runtime_only(gpu):
    use_driver(gpu, GENERATIONS[2])
    libraries.torch(gpu.use_site(), "12.1", needs=["libcudart.so.12"])
    own = runtime(gpu.site / "nvidia/cu12/lib")
    other = runtime(gpu.root / "other", "libcudart.so.11.0", 11080)
    with gpu.kernel() as kernel:
        kernel.run("import torch")
        assert while_masked(kernel, "\n".join(other)) == "100"
        assert_no_alarm(kernel.check())
        assert while_masked(kernel, "\n".join(own)) == "100"
        assert errors(kernel.check()) == ["restart-needed"]


@pytest.mark.full
def test_a_folder_that_appeared_after_the_kernel_started(box):
    box.path_for_both(box.root / "later")
    with box.kernel() as kernel:
        box.driver.rename(box.root / "later")
        assert "cannot open" in kernel.outputs(START_CUDA)["error"]
        assert errors(kernel.check()) == ["restart-needed"]


@pytest.mark.full
def test_a_kernelspec_edited_since_the_kernel_started(box):
    with box.kernel() as kernel:
        box.kernelspec({"LD_LIBRARY_PATH": box.driver})
        report = kernel.check()
    assert errors(report) == ["restart-needed"]
    assert "shut the kernel down" in report["findings"][0]["fix"]["text"]


@pytest.mark.full
def test_a_kernelspec_that_replaces_the_servers_path(gpu):
    gpu.kernelspec({"LD_LIBRARY_PATH": "/opt/own"})
    gpu.login_env["LD_LIBRARY_PATH"] = str(gpu.driver)
    finding = gpu.check_from_terminal("--kernel", "ml")["findings"][0]
    assert finding["code"] == "library-not-on-path"
    assert "replaces" in finding["origin"]["text"]


def test_an_error_that_no_rule_knows(gpu):
    gpu.hardware(CUINIT_ERROR=717)
    report = gpu.check()
    assert errors(report) == ["unexplained"]
    assert "returns 717" in report["findings"][0]["evidence"][0]
    assert "CUDA_VISIBLE_DEVICES" in report["ruled_out"]


@pytest.mark.full
def test_a_first_look_that_cures_the_machine_proves_nothing(box):
    """As NVIDIA's library does, this one repairs the machine on its way to failing."""
    source = """#include <fcntl.h>
        int cuInit(int f) { return open("cured", O_CREAT | O_EXCL, 0600) < 0 ? 0 : 100; }
        int cuDeviceGetCount(int *n) { *n = 1; return 0; }
        int cuDeviceGet(int *d, int i) { return *d = 0; }"""
    box.env["LD_LIBRARY_PATH"] = libraries.library(
        box.root / "d", "libcuda.so.1", source=source
    ).parent
    box.env["CUDA_VISIBLE_DEVICES"] = "0"
    report = box.check("--no-shell")
    assert (report["verdict"], report["findings"]) == ("ok", [])


@on_machine
def test_no_gpu_at_all(machine):
    assert codes(machine.check()) == ["no-gpu-hardware"]
    machine.cards()
    assert codes(machine.check()) == ["driver-not-loaded"]


@needs_fuse
@on_machine
def test_a_child_that_cannot_be_killed_is_reported_by_pid(machine):
    """A process whose request a mount has swallowed takes no signal, like one stuck in a driver."""
    machine.gpus()
    with network_mount() as mount:
        source = f"""#include <stdio.h>
            #include <unistd.h>
            int cuInit(int flags) {{
                FILE *file = fopen("/tmp/stuck", "w");
                fprintf(file, "%d", getpid());
                fclose(file);
                return access("{mount}/file", F_OK);
            }}"""
        driver = libraries.library("/opt/stuck", "libcuda.so.1", source=source)
        machine.env["LD_LIBRARY_PATH"] = driver.parent
        mount.die(unkillable=True)
        report = machine.check("--no-shell", "--timeout", "8")
    assert (report["verdict"], codes(report)) == ("unknown", ["driver-hang"])
    assert f"process {Path('/tmp/stuck').read_text()}" in said(report["limits"])


@pytest.mark.full
def test_a_mask_that_repeats_a_gpu_is_explained(gpu):
    gpu.env["CUDA_VISIBLE_DEVICES"] = "0,0"
    assert "The value names one GPU twice." in gpu.check()["findings"][0]["evidence"]


@pytest.mark.full
def test_a_mask_that_has_left_the_kernelspec_needs_a_new_kernel(gpu):
    gpu.kernelspec({"CUDA_VISIBLE_DEVICES": ""})
    file = next(gpu.home.rglob("kernel.json"))
    edit = f"import json; s = json.load(open('{file}')); del s['env']; "
    report = gpu.check_in_kernel(edit + f"open('{file}', 'w').write(json.dumps(s))")
    assert "If you have removed the setting there" in report["findings"][0]["fix"]["text"]


@pytest.mark.full
def test_an_empty_mask_in_argv_is_the_users_own_and_an_inherited_one_is_not(gpu):
    gpu.kernelspec(wrapper=["env", "CUDA_VISIBLE_DEVICES="])
    assert gpu.check_in_kernel()["findings"][0]["fix"]["automatic"]
    gpu.kernelspec(wrapper=["env", "EDITOR=vi"])
    gpu.env["CUDA_VISIBLE_DEVICES"] = ""
    assert not gpu.check_in_kernel()["findings"][0]["fix"]["automatic"]
