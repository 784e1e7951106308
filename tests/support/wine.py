"""A Windows machine under Wine: conda-forge's CPython, PyPI's wheels and the simulated driver."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import simulated_gpu

from . import installers
from .kernels import LAUNCH, Kernel, sound
from .libraries import write
from .packages import PROJECT
from .server import TOKEN, Server
from .wheels import once

VERSION = "3.10"  # the last for which TensorFlow has a GPU build
PYTHON = r"C:\Python\python.exe"
USER_VARIABLES = r"HKEY_CURRENT_USER\Environment"
MACHINE_VARIABLES = (
    r"HKEY_LOCAL_MACHINE\System\CurrentControlSet\Control\Session Manager\Environment"
)
_QUIET = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
_SIMULATED = "C:/simulated"
# In place of dlfcn.h: what the simulated driver takes from POSIX. msvcrt's getenv reads a copy.
_POSIX = r"""
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
__declspec(dllimport) void *LoadLibraryA(const char *), *GetProcAddress(void *, const char *);
__declspec(dllimport) unsigned GetEnvironmentVariableA(const char *, char *, unsigned);
static inline char *variable(const char *name) {
    static char value[4096];
    return GetEnvironmentVariableA(name, value, sizeof value) ? value : 0;
}
static inline char *strsep(char **rest, const char *stops) {
    char *start = *rest;
    if (start && (*rest = strpbrk(start, stops))) *(*rest)++ = 0;
    return start;
}
#define getenv variable
#define raise(signal) (*(volatile int *)0 = 0)
#define dlopen(name, flags) LoadLibraryA("nvcuda.dll")
#define dlsym GetProcAddress
#define dladdr(address, info)
#define posix_memalign(memory, alignment, size) !(*(memory) = malloc(size))
#define O_CLOEXEC 0
typedef struct { int unused; } Dl_info;
"""
# Wine 8 lacks this part of Windows, which all that is written in Rust needs, as jsonschema is.
_BCRYPT_PRIMITIVES = """
__declspec(dllimport) char SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *to, unsigned long long size) {
    return SystemFunction036(to, size);
}
"""
# Stands for the Jupyter server, which regular expressions know by this script's name.
_SERVER = """
import os, subprocess, sys
from jupyter_client.manager import KernelManager
manager = KernelManager(kernel_name=sys.argv[1])
manager.connection_file = f"C:\\\\kernel-{os.urandom(8).hex()}.json"
manager.start_kernel(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
open(sys.argv[2], "w").write(f"{manager.provisioner.pid} {manager.connection_file[3:]}\\n")
sys.stdin.read()
manager.shutdown_kernel(now=True)
"""


def install(target, *words):
    """Wheels for Windows. pip would choose their dependencies for Linux."""
    platform = ["--python-platform", "windows", "--python-version", VERSION]
    command = [installers.program("uv"), "pip", "install", "-q", "--no-cache", *platform]
    subprocess.run([*command, "--target", target, *words], check=True)


def wheels(*words):
    """A folder that holds them, made once. `Windows.add_to_path` shows it to a Python."""
    name = "windows-" + hashlib.sha256(repr(words).encode()).hexdigest()[:12]
    return once(name, lambda folder: install(folder / "site-packages", *words)) / "site-packages"


def compile_c(target, source, *flags):
    """A DLL, unless its name ends in .exe."""
    target.parent.mkdir(parents=True, exist_ok=True)
    kind = [] if target.suffix == ".exe" else ["-shared"]
    command = ["x86_64-w64-mingw32-gcc", *kind, "-o", target, "-x", "c", "-", "-x", "none", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return target


def _driver():
    sources = sorted(simulated_gpu.SOURCES.glob("*.[ch]"))
    digest = hashlib.sha256(_POSIX.encode() + b"".join(map(Path.read_bytes, sources)))

    def make(folder):
        write(folder / "dlfcn.h", _POSIX)
        flags = {f"-I{folder}", "-static", "-w", *simulated_gpu.driver_flags(root=_SIMULATED)} - {
            "-ldl"
        }
        for dll, source in (("nvcuda.dll", "cuda.c"), ("nvml.dll", "nvml.c")):
            compile_c(folder / dll, "", simulated_gpu.SOURCES / source, *flags)

    return once(f"windows-driver-{digest.hexdigest()[:12]}", make)


def _variables(prefix):
    quiet = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "winemenubuilder.exe=;mscoree=;mshtml="}
    own = {"HOME": str(prefix.parent), "WINEPREFIX": str(prefix), "USER": "ada"}
    return {"PATH": os.defpath, "LANG": "C.UTF-8", **quiet, **own}


def _template():
    """Windows, with a conda environment in C:\\Python that has the doctor's dependencies."""
    manifest = PROJECT / "pyproject.toml"
    needs = manifest.read_text().partition("\ndependencies = [")[2].partition("\n]")[0]

    def make(folder):
        folder.mkdir()
        env, python = _variables(folder / "prefix"), folder / "prefix/drive_c/Python"
        subprocess.run(["wineboot", "--init"], env=env, **_QUIET, check=True)
        create = ["micromamba", "create", "-qy", "--platform", "win-64", "-c", "conda-forge"]
        subprocess.run([*create, "--always-copy", "-p", python, f"python={VERSION}"], check=True)
        shutil.rmtree(python / "lib", ignore_errors=True)  # it would hide Lib from Wine
        install(python / "Lib/site-packages", "-r", manifest, "pip")
        shutil.copytree(python / "Lib/site-packages/share", python / "share", dirs_exist_ok=True)
        shutil.copytree(PROJECT / "etc", python / "etc", dirs_exist_ok=True)
        compile_all = ["wine", PYTHON, "-m", "compileall", "-qq", r"C:\Python\Lib"]
        subprocess.run(compile_all, env=env, **_QUIET)
        subprocess.run(["wineserver", "--wait"], env=env, check=True)

    assert shutil.which("wine"), "this test needs Wine and mingw-w64"
    return once(f"windows-machine-{hashlib.sha256(needs.encode()).hexdigest()[:12]}", make)


def _lines(process):
    return (line.decode(errors="replace") for line in process.stdout)


class WindowsKernel(Kernel):
    def __init__(self, pid, connection_file):
        self.pid = pid
        self.connect(str(connection_file))
        self.run("%load_ext jupyter_gpu_doctor")


class Windows:
    """Its files are hard links to a template's, so replace one and never write into it."""

    def __init__(self, folder):
        self.prefix = folder / "prefix"
        self.drive, self.env = self.prefix / "drive_c", _variables(self.prefix)
        self.home, self.system = self.drive / "users/ada", self.drive / "windows/system32"
        self.site = self.drive / "Python/Lib/site-packages"
        template = _template() / "prefix"
        linked = subprocess.run(["cp", "-al", template, self.prefix], capture_output=True)
        if linked.returncode:  # it is on another disk
            shutil.rmtree(self.prefix, ignore_errors=True)
            subprocess.run(["cp", "-a", template, self.prefix], check=True)
        for file in template.glob("*.reg"):
            (self.prefix / file.name).unlink()
            shutil.copy(file, self.prefix)
        self.add_to_path(PROJECT)
        subprocess.run(["wineserver", "--persistent"], env=self.env, **_QUIET, check=True)
        # Wine's own services start with the first program, and would hold its pipes open.
        self.start(["wineboot"], None, **_QUIET).wait()

    def shut_down(self):
        for flag in ("--kill", "--wait"):
            subprocess.run(["wineserver", flag], env=self.env, check=False)
        shutil.rmtree(self.prefix, ignore_errors=True)

    def path(self, file):
        """As Windows names it."""
        inside = Path(file).is_relative_to(self.drive)
        name = f"C:/{Path(file).relative_to(self.drive)}" if inside else f"Z:{file}"
        return name.replace("/", "\\")

    def add_to_path(self, folder, site=None):
        """To sys.path."""
        write((site or self.site) / "tests.pth", self.path(folder) + "\n", "a")

    def start(self, words, env, **streams):
        """Wine gives each program that it starts the registry's variables, as Explorer does."""
        command = ["wine", *map(str, words)]
        return subprocess.Popen(command, env=self.env | (env or {}), cwd=self.home, **streams)

    def run(self, *words, env=None, given=""):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = self.start(words, env, **pipes, text=True, errors="replace")
        said = process.communicate(given, 600)
        return subprocess.CompletedProcess(words, process.returncode, *said)

    def python(self, code, python=PYTHON, env=None):
        done = self.run(python, "-X", "utf8", "-c", code, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def doctor(self, *words, env=None):
        return self.run(PYTHON, "-m", "jupyter_gpu_doctor", *words, env=env)

    def check(self, *words, env=None):
        done = self.doctor(*words, "--json", "--timeout=240", env=env)
        assert done.stdout, done.stderr
        return sound(json.loads(done.stdout))

    def add_driver(self, *dlls, gpus=1):
        for dll in dlls or ("nvcuda.dll", "nvml.dll"):
            (self.system / dll).unlink(missing_ok=True)
            shutil.copy(_driver() / dll, self.system)
        root = self.drive / _SIMULATED[3:]
        write(root / "sys/module/nvidia/version", simulated_gpu.VERSION)
        for node in ("ctl", "-uvm", *range(gpus)):
            write(root / f"dev/nvidia{node}", "")

    def hardware(self, **settings):
        lines = "".join(f"{name}={value}\n" for name, value in settings.items())
        write(self.drive / _SIMULATED[3:] / "run/simulated-hardware", lines)

    def set_value(self, key, name, value, kind="REG_EXPAND_SZ"):
        """In the registry, which programs that are running do not see."""
        root, _, rest = key.partition("\\")
        opened = f"winreg.CreateKey(winreg.{root}, {rest!a})"
        self.python(
            f"import winreg; winreg.SetValueEx({opened}, {name!a}, 0, winreg.{kind}, {value!a})"
        )

    def kernelspec(self, name="ml", python=PYTHON, **keys):
        content = {"argv": [python, *LAUNCH], "display_name": name, "language": "python", **keys}
        folder = self.home / "AppData/Roaming/jupyter/kernels" / name
        return write(folder / "kernel.json", json.dumps(content))

    @contextmanager
    def _serving(self, words, env, ready):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self.start(words, env, **streams)
        # To our own output, which may be a file: under Wine, Python cannot start with one.
        threading.Thread(target=sys.stderr.writelines, args=[_lines(process)], daemon=True).start()
        try:
            while not (found := ready()):
                assert process.poll() is None, "it did not start"
                time.sleep(0.1)
            yield process, found
        finally:
            process.stdin.close()

    @contextmanager
    def kernel(self, name="python3", env=None):
        script = write(self.drive / "jupyter-server.py", _SERVER)
        note = write(self.drive / f"started-{os.urandom(4).hex()}", "")
        words = [PYTHON, self.path(script), name, self.path(note)]
        with self._serving(words, env, note.read_text) as (process, said):
            pid, file = said.split()
            kernel = WindowsKernel(int(pid), self.drive / file)
            try:
                yield kernel
            finally:
                kernel.client.stop_channels()
        process.wait(60)

    @contextmanager
    def server(self, app="jupyter_server", *flags, env=None):
        """A real one. It ends with the machine."""
        runtime = self.home / "AppData/Roaming/jupyter/runtime"
        if not (dll := self.system / "bcryptprimitives.dll").exists():
            compile_c(dll, _BCRYPT_PRIMITIVES)

        def ready():
            for file in runtime.glob("jpserver-*.json"):
                info = json.loads(file.read_text() or "null")
                server = info and Server(info["pid"], info["url"], runtime)
                return server if server and server.answers() else None
            return None

        flags = {"--ip=127.0.0.1", "--port=0", "--no-browser", "--GpuDoctor.timeout=240", *flags}
        env = {"JUPYTER_TOKEN": TOKEN, **(env or {})}
        with self._serving([PYTHON, "-m", app, *flags], env, ready) as (_, server):
            yield server
