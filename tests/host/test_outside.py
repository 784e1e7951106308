"""A mask that the kernel's own code has changed, seen from inside and by --pid."""

import os

import pytest
from support.kernels import errors, said
from support.libraries import write
from support.machine import on_machine

MASK = "CUDA_VISIBLE_DEVICES"


def by_pid_and_inside(box, *cells):
    with box.kernel() as kernel:
        for cell in cells:
            kernel.run(cell)
        return box.check_from_terminal("--pid", str(kernel.pid)), kernel.check()


@pytest.mark.full
@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("startup/00-cpu.py", f"import os\nos.environ['{MASK}'] = '-1'"),
        ("startup/00-cpu.ipy", f"# the CPU\n%env {MASK}=5"),
        ("ipython_kernel_config.py", f'import os\nos.environ["{MASK}"] = ""'),
    ],
)
def test_a_startup_file_hides_the_gpus(gpu, file, code):
    write(gpu.home / ".ipython/profile_default" / file, code)
    outside, inside = by_pid_and_inside(gpu)
    assert (outside["verdict"], f"{file}:2" in outside["summary"]) == ("unknown", True)
    assert errors(inside) == ["devices-masked"]
    assert inside["findings"][0]["origin"]["file"].endswith(file)


@pytest.mark.full
@pytest.mark.parametrize("value", ["'0'", "str(0)"])
@pytest.mark.parametrize(("at_start", "verdict"), [("-1", "unknown"), (None, "ok")])
def test_a_startup_file_picks_a_gpu(gpu, value, at_start, verdict):
    gpu.kernelspec({MASK: at_start} if at_start else None)
    code = f"import os\nos.environ['{MASK}'] = {value}"
    write(gpu.home / ".ipython/profile_default/startup/pick.py", code)
    outside, inside = by_pid_and_inside(gpu)
    assert (outside["verdict"], inside["verdict"]) == (verdict, "ok")


@on_machine
def test_a_kernel_with_gpu_memory_mapped_is_not_called_masked(machine):
    machine.gpus()
    os.unlink("/dev/nvidia-uvm")
    write("/dev/nvidia-uvm", "a file, so that it can be mapped").chmod(0o666)
    machine.kernelspec({MASK: ""})

    def after(*cells):
        return machine.as_user(lambda: by_pid_and_inside(machine, *cells))

    opened = "import mmap; node = open('/dev/nvidia-uvm', 'r+b')"
    assert errors(after(opened)[0]) == ["devices-masked"]
    outside, inside = after(f"%env {MASK}=0", opened, "memory = mmap.mmap(node.fileno(), 0)")
    assert (outside["verdict"], inside["verdict"]) == ("unknown", "ok")
    assert "GPU memory mapped" in outside["summary"]


@pytest.mark.full
def test_a_mask_from_sitecustomize_or_from_a_module_is_traced(gpu):
    code = f"import os\nos.environ['{MASK}'] = ''"
    write(gpu.home / "helpers.py", code)
    assert gpu.check_in_kernel("import helpers")["findings"][0]["origin"]["file"] == "~/helpers.py"
    gpu.env["PYTHONPATH"] = write(gpu.root / "site-packages/sitecustomize.py", code).parent
    finding = gpu.check_in_kernel()["findings"][0]
    assert finding["origin"]["file"].endswith("sitecustomize.py")
    assert "second fault" not in said(finding)


@pytest.mark.full
def test_quotes_that_the_env_magic_keeps(gpu):
    assert "without quotes" in said(gpu.check_in_kernel(f'%env {MASK}="0"')["findings"][0])
