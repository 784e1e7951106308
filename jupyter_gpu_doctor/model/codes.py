"""Every finding code, once. Where several fit a fault, the one higher in this list is given."""

import inspect
import textwrap
from collections.abc import Sequence
from enum import Enum

from .remedy import Call, Command, Remedy

_WIDTH = 92  # as the pages below are wrapped


class Code(str, Enum):
    """Its value is the name in reports, which can never change."""

    _text: str
    cause: str  # how a list of likely causes words it
    advice: str  # for a log, where no look at the machine can help
    commands: Sequence[Command | Call]

    def __new__(
        cls, name: str, page: str = "", cause: str = "", advice: str = "", *commands: Command | Call
    ) -> "Code":
        code = str.__new__(cls, name)
        code._value_, code._text, code.cause = name, page, cause
        code.advice, code.commands = advice, commands
        return code

    @property
    def page(self) -> str:
        """Of the manual: what it means, why it happens, and what to do (by default `advice`)."""
        page = inspect.cleandoc(self._text)
        if self.advice and page.count("\n\n") == 1:
            page += "\n\n" + textwrap.fill(self.advice, _WIDTH, break_on_hyphens=False)
            if lines := Remedy(self.advice, self.commands).lines():
                page += "\n\n" + textwrap.indent("\n".join(lines), "    ")
        return page

    def __str__(self) -> str:
        return str(self.value)

    @property
    def meaning(self) -> str:
        return " ".join(self.page.partition("\n\n")[0].split())

    @property
    def rank(self) -> int:
        return list(Code).index(self)

    NATIVE_CRASH = (
        "native-crash",
        """A test process crashed inside the GPU's driver or another compiled library.

        The same call would crash your kernel, so the check makes it in a separate process. A
        half-upgraded driver, a failing card, or a library forced in by LD_PRELOAD can cause this.

        If a change of variables avoids the crash, the finding names that change. Otherwise have an
        admin read the system's log and reboot.""",
        "",
        "Read the lines just before the crash, in the Jupyter server's console too. Mixed CUDA or "
        "cuDNN versions, a small stack or /dev/shm, and a lack of memory are the usual causes. "
        "`--deep` repeats the first GPU operation in a test process, and names the library that "
        "fails.",
    )
    DRIVER_HANG = (
        "driver-hang",
        """A call gave no answer in time, so the verdict is unknown.

        An idle driver can take many seconds to wake, above all with many cards and no persistence
        daemon. A failing card or a dead network mount can hang for good.

        Check again with `--timeout 60`. If that hangs too, have an admin read the system's log.""",
    )
    JOB_WITHOUT_GPU = (
        "job-without-gpu",
        """Jupyter runs in a cluster job that was granted no GPU.

        Slurm, PBS, LSF and SGE give a job only the GPUs that it asks for, and hide or refuse the
        rest. If such a job reaches GPUs all the same, this is a note: they may be another job's.
        Never change the scheduler's CUDA_VISIBLE_DEVICES.""",
        "the job was granted no GPU",
        "Ask the scheduler for a GPU, on a partition that has them: --gres=gpu:1 or --gpus=1 with "
        "Slurm, or the GPU field of the form that starts Jupyter.",
    )
    CONTAINER_WITHOUT_GPU = (
        "container-without-gpu",
        """Jupyter runs in a container that was started without GPUs, or without the driver's
        library.

        The host hands these over when the container is created, so nothing that you install inside
        can help. NVIDIA's runtime gives the driver's library, libcuda, only if
        NVIDIA_DRIVER_CAPABILITIES holds `compute`. nvidia-smi works without that library.

        Start a new container with its GPU: `docker run --gpus all`, `podman run --device
        nvidia.com/gpu=all`, `apptainer --nv`, or a limit of nvidia.com/gpu in Kubernetes. Docker
        and Podman need the NVIDIA Container Toolkit on the host. For AMD, pass in /dev/kfd and
        /dev/dri.""",
        "the container was given no GPU",
        "Start the container with its GPU: `docker run --gpus all`, `podman run --device "
        "nvidia.com/gpu=all`, `apptainer --nv`, or a limit of nvidia.com/gpu in Kubernetes. "
        "Docker and Podman need the NVIDIA Container Toolkit on the host.",
    )
    WRONG_GPU_VENDOR = (
        "wrong-gpu-vendor",
        """The machine has a GPU, and the build or the code is for another maker's.

        CUDA runs only on NVIDIA's GPUs. AMD's need a ROCm build, Intel's an XPU build, and Apple's
        the device `mps`. No driver or toolkit lets one maker's build use another's GPU.""",
        "the build is for another maker's GPU",
        "Install the package's build for the maker of this GPU, and restart the kernel.",
    )
    NO_GPU_HARDWARE = (
        "no-gpu-hardware",
        """This machine has no GPU of the kind that the package needs.

        The kernel runs where the Jupyter server runs. That may be a login node or a CPU instance,
        and not the machine that you have in mind. No installation can help.

        Move to a machine that has such a GPU. On Linux, `lspci -d 10de:` lists NVIDIA's cards.""",
        "the machine has no NVIDIA card",
        "Move to a machine, node or cloud runtime that has an NVIDIA GPU. This lists the cards:",
        Command.LIST_CARDS,
    )
    GPU_FAULT = (
        "gpu-fault",
        """A card has failed: the driver cannot start it, has lost it, or has logged a fault on it.

        For NVIDIA on Linux, the finding names the card that failed first, and when, from the Xid
        and RmInitAdapter lines of the system's log. While other cards work, this is a warning. Many
        Xid errors, such as 13, 31 and 43, are a program's own mistakes, and never count against the
        card.""",
        "the card has failed",
        "Have an admin save the driver's logs (the commands are for NVIDIA on Linux), then power "
        "the machine off and on. If the fault returns, check the card's power, cooling and "
        "seating, or have it replaced.",
        Command.KERNEL_LOG,
        Command.BUG_REPORT,
    )
    DRIVER_NOT_LOADED = (
        "driver-not-loaded",
        """The machine has a graphics card, but its driver is not running.

        The driver may never have been installed. On Linux, an update may have left the driver's
        module unbuilt, Secure Boot may refuse the module, or nouveau or a virtual machine may have
        the card. Under WSL2 the driver is the one in Windows.

        Have an admin install or load the driver. Reinstalling CUDA or the framework does not
        help.""",
        "the driver's module is not loaded",
        "If the machine has an NVIDIA card, have an admin install or load the driver's module. "
        "After an update of Linux the module needs rebuilding, and under Secure Boot it needs a "
        "signature.",
        Command.LIST_CARDS,
        Command.LOAD_MODULE,
        Command.MODULE_STATE,
    )
    DEVICES_HIDDEN = (
        "devices-hidden",
        """The driver has GPUs, but the kernel cannot see their device files in /dev.

        A sandbox has a private /dev. So does a service with PrivateDevices, which JupyterHub's
        `isolate_devices` turns on. The GPU then fails in Jupyter's terminals too, but works over
        SSH. On a server with no display, the files may never have been created.""",
        "/dev/nvidia* is hidden from the process",
        "Turn off PrivateDevices for a service (isolate_devices in SystemdSpawner), or start a "
        "container with its GPUs (--gpus all for NVIDIA). If NVIDIA's device files were never "
        "made, running nvidia-smi once makes them.",
        Command.LIST_NODES,
    )
    DEVICE_PERMISSION = (
        "device-permission",
        """This user may not open the GPU's device files in /dev.

        Some systems open these files only to a group, such as `video` or `render`. A Jupyter server
        that started before you joined the group is still kept out. A rootless container drops your
        groups unless told to keep them. Do not open the files to everyone.""",
        "this user may not open /dev/nvidia*",
        "Join the group that owns the device files, and start Jupyter again. Rootless Podman "
        "needs --group-add keep-groups. If the permissions already allow access, see `explain "
        "selinux-denied`. For NVIDIA, these commands show which applies:",
        Command.NODE_PERMISSIONS,
    )
    SELINUX_DENIED = (
        "selinux-denied",
        """SELinux, a security policy of Linux, keeps the kernel from the GPU.

        By default the policy does not let containers use GPUs, whatever the file permissions. This
        is the usual fault with Podman on Fedora and RHEL. There is no need to disable SELinux.""",
        "SELinux refuses the devices",
        "For a container, have an admin run the first command (on a policy from before May 2024, "
        "with container_use_devices). Otherwise show the admin what the second prints.",
        Command.SET_SELINUX_BOOLEAN(boolean="container_use_xserver_devices"),
        Command.DENIALS,
    )
    DEVICE_ACCESS_REVOKED = (
        "device-access-revoked",
        """The system refuses the GPU's device files, although their permissions allow access.

        A cgroup decides which devices a container, job or service may open. A running container can
        lose that right when the host runs `systemctl daemon-reload`, and nvidia-smi then says
        "Unknown Error". A kernel that has started CUDA keeps its GPU until a restart. A sandbox
        that filters system calls gets this finding too.""",
        "the container lost its access to the devices",
        "Restart the container. To keep its GPUs when the host's systemd reloads, pass them in "
        "through CDI or name them with --device too. If the GPU never worked there, check the "
        "host's no-cgroups setting. Outside a container, read the system's log.",
    )
    DRIVER_STUB = (
        "driver-stub",
        """The kernel loads the CUDA toolkit's stand-in for the driver, not the driver.

        The toolkit's `stubs` folder holds libraries that do nothing, for compiling on machines with
        no GPU. On LD_LIBRARY_PATH they are found before the real ones.""",
        "the toolkit's stand-in (stub) was loaded in place of the driver",
        "Take the toolkit's `stubs` folder off LD_LIBRARY_PATH, or remove the link to the stub.",
    )
    DRIVER_VERSION_MISMATCH = (
        "driver-version-mismatch",
        """The driver's library is of another version than the driver that is running.

        Usually the driver was upgraded, often unattended, and the machine has not been rebooted.
        Otherwise a stray libcuda is found first: in a `compat` folder, an older installation or a
        container's image, or inside WSL2, where only the one from Windows works.""",
        "the driver's library and module are of different versions",
        "Reboot, if the driver was upgraded under the running system. If that does not help, or "
        "in a container, look for a second libcuda, such as one in a `compat` folder.",
        Command.DRIVER_VERSIONS,
    )
    UVM_UNAVAILABLE = (
        "uvm-unavailable",
        """nvidia_uvm, the part of NVIDIA's Linux driver that manages memory, is not ready.

        CUDA needs that module and its device file, and nvidia-smi needs neither. The first CUDA
        program normally sets both up, through a helper that a hardened service or a container
        cannot run. So Jupyter may work only after someone has used CUDA in a terminal.

        Have an admin run `sudo nvidia-modprobe -u -c=0`, now and at every boot.""",
        "the nvidia-uvm module or its device is missing",
        "Have an admin load that module and make its device file, on the host if this is a "
        "container:",
        Command.LOAD_UVM,
    )
    DRIVER_NEEDS_RESET = (
        "driver-needs-reset",
        """NVIDIA's driver is stuck, as happens after a suspend, and CUDA cannot start.

        CUDA gives "unknown error" although the driver is installed correctly, or the driver itself
        asks for a reset. nvidia-smi often still works.""",
        "the driver is stuck after a suspend",
        "Reboot. On Linux, you can instead end every program that uses the GPU and reload "
        "nvidia-uvm:",
        Command.RELOAD_UVM,
    )
    FABRIC_NOT_READY = (
        "fabric-not-ready",
        """NVIDIA's Fabric Manager has not yet linked the GPUs through their NVSwitch chips.

        Until then, CUDA on HGX and DGX machines says "system not yet initialized" (error 802),
        while nvidia-smi works. The service is missing, stopped, or not of exactly the driver's
        version.""",
        "the fabric manager is not running",
        "Have an admin start Fabric Manager, in exactly the driver's version.",
        Command.START_FABRIC_MANAGER,
    )
    MIG_MISCONFIGURED = (
        "mig-misconfigured",
        """The GPU is set to be divided into instances (MIG), and this kernel can use none.

        CUDA then sees only the instances, while nvidia-smi still shows the card. The setting can
        outlast a reboot, but the instances do not. A container must be given an instance, not the
        card.""",
        "MIG is on with no usable instance",
        "Have an admin create a MIG instance or turn MIG off. This lists the instances:",
        Command.LIST_GPUS,
    )
    GPU_BUSY = (
        "gpu-busy",
        """Another process has the GPU to itself, or holds all of its memory.

        The GPU is listed, but the first real use fails. A notebook keeps running after you close
        its tab, and TensorFlow and JAX take most of the memory at once. Exclusive mode admits one
        process at a time, and an MPS server one user. This is an error if every GPU is taken, and
        otherwise a warning. What this kernel holds itself is no fault.""",
        "another process holds the GPU or its memory",
        "Shut down the other kernels that hold the GPU. If there are none, use smaller batches or "
        "a smaller model. For NVIDIA, this lists who holds the GPU:",
        Command.SMI,
    )
    DEVICES_MASKED = (
        "devices-masked",
        """A variable such as CUDA_VISIBLE_DEVICES hides every GPU from the kernel.

        An empty value, `-1`, a word such as `all`, or the number of a GPU that does not exist hides
        them all. nvidia-smi ignores the variable. AMD also has HIP_VISIBLE_DEVICES and
        ROCR_VISIBLE_DEVICES. A value from a scheduler is your share of the machine: do not change
        it.""",
        "CUDA_VISIBLE_DEVICES hides the GPU",
        "Remove the setting of that variable from the notebook, its kernel.json or the service, "
        "and restart the kernel. If a scheduler set the variable, ask the scheduler for a GPU.",
    )
    FRAMEWORK_FORCED_CPU = (
        "framework-forced-cpu",
        """A setting tells the framework to stay on the CPU.

        The variables JAX_PLATFORMS=cpu, NUMBA_DISABLE_CUDA=1 and NUMBA_ENABLE_CUDASIM=1 do that,
        and so can `jax.config.update` or `tf.config.set_visible_devices`. They are often left over
        from debugging. A framework chooses its device only once.""",
        "a setting forces the CPU",
        "Remove that setting, and restart the kernel.",
    )
    DIFFERENT_INTERPRETER = (
        "different-interpreter",
        """Another kernel, or the `python` of your terminal, can do this work on the GPU.

        Each Python environment has its own packages. A kernel keeps the Python that it was
        registered with, so what you install in a terminal may never reach the kernel.

        Select the kernel that the finding names. If the terminal's Python has no kernel, register
        one.""",
        "the kernel runs another Python than the one you set up",
    )
    PACKAGE_MISSING = (
        "package-missing",
        """The work needs a package that the kernel's Python does not have.

        That is the framework itself, or a package through which it reaches the GPU, as spaCy does
        through CuPy. Neither your terminal's Python nor another kernel has a working copy.""",
        "the package is not installed for the kernel's Python",
        "If the package is installed in another environment, choose that environment's kernel. "
        "Otherwise install its GPU build into the kernel's own environment.",
    )
    PACKAGE_CONFLICT = (
        "package-conflict",
        """Two installed packages have overwritten each other, or do not go together.

        `tensorflow` and `tensorflow-gpu`, `onnxruntime` and `onnxruntime-gpu`, two CuPys, or
        NVIDIA's wheels for CUDA 12 and 13 unpack into one folder. The last one installed wins,
        though `pip list` shows both. Removing either deletes the other's files too.""",
        "two packages overwrote each other",
        "Uninstall all of the packages that share these files, then install only the one for your "
        "GPU and driver, and restart the kernel.",
    )
    CPU_ONLY_BUILD = (
        "cpu-only-build",
        """The installed framework was built without GPU support.

        No driver or setting can change that. Such builds come from CPU package indexes and
        channels, from packages with `cpu` in their name, and from a plain `pip install` of jax,
        onnxruntime or, on Windows, torch. A copy in ~/.local or on PYTHONPATH can also hide a GPU
        build. For a package that your work does not depend on, this is only a note.

        Install the build for your GPU into the kernel's own environment, and restart the kernel. If
        you have done so already, the kernel may be running another Python.""",
        "the framework is a CPU-only build",
        "Install the package's CUDA build into the kernel's own environment, and restart the "
        "kernel. A package that you compiled yourself must be compiled again, with nvcc on PATH. "
        "If you have installed the CUDA build already, the kernel may be running another Python.",
    )
    DRIVER_TOO_OLD = (
        "driver-too-old",
        """The framework was built for a newer CUDA than the driver can run.

        On Linux, CUDA 11 needs driver 450 or later, CUDA 12 needs 525, and CUDA 13 needs 580. The
        framework may list the GPU and fail at first use. Another CUDA toolkit does not help.

        Install a build for the driver's CUDA, which needs no admin, or have the driver upgraded. On
        Linux, data-centre GPUs can also use NVIDIA's cuda-compat package.""",
        "the driver is too old for this build",
        "Install a build for the CUDA version that nvidia-smi shows, or have the driver upgraded: "
        "CUDA 11 needs driver 450, CUDA 12 needs 525, and CUDA 13 needs 580.",
    )
    GPU_ARCHITECTURE_UNSUPPORTED = (
        "gpu-architecture-unsupported",
        """The framework's build has no code for this generation of GPU.

        Old builds lack new cards, and new builds drop old cards: CUDA 13 starts at compute
        capability 7.5. The framework often lists the GPU, and then fails with "no kernel image is
        available". If the build has only uncompiled code (PTX) for the card, the first use is slow.

        Install a build that covers the card. Some AMD cards run with HSA_OVERRIDE_GFX_VERSION
        instead. Neither the driver nor the toolkit is at fault.""",
        "the build has no code for this GPU",
        "Install a build that has code for this GPU: a newer one for a new card, an older one for "
        "an old card.",
        Command.LIST_CAPABILITIES,
    )
    PATH_SET_TOO_LATE = (
        "path-set-too-late",
        """LD_LIBRARY_PATH was changed inside the running kernel, where that has no effect.

        A process reads this list of library folders only when it starts. `%env` and `os.environ`
        reach only the programs that the kernel starts later, so `!python ...` finds the GPU while
        the notebook does not.

        Set the variable before the kernel starts, in its kernel.json.""",
    )
    ENVIRONMENT_NOT_ACTIVATED = (
        "environment-not-activated",
        """The kernel runs an environment's Python, but that environment was never activated.

        `conda activate` runs the scripts in `etc/conda/activate.d`, which often say where the GPU
        libraries are. A kernel.json starts Python directly and skips those scripts, as it skips a
        virtual environment's `activate`.

        Have the kernel.json activate the environment before it starts Python.""",
    )
    LOADER_CACHE_STALE = (
        "loader-cache-stale",
        """Linux's list of libraries is out of date, and lacks one that the kernel needs.

        The library's folder is in /etc/ld.so.conf, but programs read only /etc/ld.so.cache.
        `ldconfig` builds that list, and has not run since the library arrived.

        Have an admin run `sudo ldconfig`, or put the folder on the kernel's LD_LIBRARY_PATH.""",
    )
    LIBRARY_SHADOWED = (
        "library-shadowed",
        """A damaged or older copy of a library is found before a good one.

        The system takes the first file with the right name, and never tries a second. So an old
        toolkit on LD_LIBRARY_PATH (on Windows, PATH) can beat the libraries that pip installed. So
        can a copy that an earlier import has loaded.

        Take the bad copy's folder off that variable. If another framework loaded the copy, restart
        the kernel and import your own framework first.""",
        "an older copy of a library is loaded first",
        "Take the folder with the other copy, often a system's CUDA toolkit, off the kernel's "
        "LD_LIBRARY_PATH. If another framework loaded that copy, restart the kernel and import "
        "your own framework first.",
    )
    RESTART_NEEDED = (
        "restart-needed",
        """A new process gets the GPU, but this kernel is stuck in an older state.

        PyTorch, TensorFlow, JAX and CUDA remember a failure. Linux never looks again into a library
        folder that was missing when the process started. Restart also reuses the old kernel.json,
        so an edit to that file counts only after the kernel is shut down.

        Restart the kernel, or shut it down if the finding says so.""",
        "",
        "Restart the kernel.",
    )
    LIBRARY_BROKEN = (
        "library-broken",
        """A library's file is empty, cut short or unreadable, or its link leads nowhere.

        An interrupted download, a full disk, a copy made without its links, or a removed package
        leaves such files.

        Repair the link or the permissions, or install that one package again. Reinstalling does not
        help if the disk is mounted `noexec`, or if `ulimit -v` leaves no room for the library.""",
        "a library's file is damaged",
        "Install the package that provides that file again.",
    )
    LIBRARY_NOT_ON_PATH = (
        "library-not-on-path",
        """A library that the kernel needs is installed, in a folder that the kernel does not
        search.

        On Linux, usually a line in .bashrc adds the folder to LD_LIBRARY_PATH, and whatever started
        Jupyter (systemd, a hub, an editor, a container) never reads .bashrc. Nothing needs
        reinstalling.

        Add the folder to LD_LIBRARY_PATH in the kernel.json, or where Jupyter is started. Setting
        it in a cell does not work. On Windows, use PATH or `os.add_dll_directory`, as the finding
        says.

        A copy that another user can change is never loaded, since it could run their code as you.
        Install your own, or add its folder with `--setup` if you trust it.""",
        "the CUDA libraries are not on the kernel's path",
        "Put the library's folder on LD_LIBRARY_PATH before the kernel starts, in the `env` of "
        "its kernel.json. Setting the variable in a cell is too late, and a service does not read "
        ".bashrc.",
    )
    LIBRARY_WRONG_VERSION = (
        "library-wrong-version",
        """A library is installed, but not in the version that the framework was built for.

        The version is part of a library's name, so `libcudnn.so.9` cannot stand in for
        `libcudnn.so.8`. Nor can an older release that lacks a function which the framework calls.
        Changing the path cannot help.""",
        "a library is of the wrong version",
        "Install the version that the build asks for, or a build for the version that you have. A "
        "link from one version's name to another may load and still compute wrongly.",
    )
    LIBRARY_MISSING = (
        "library-missing",
        """No copy of a needed library was found.

        The check searches the kernel's and the shell's paths, the system's library folders, pip's
        and conda's folders, folders named in shell start-up files, and the usual places of drivers
        and toolkits. It does not search the whole disk.

        Install the library. If the GPU works in a terminal after some command, check again with
        that command, as in `--setup 'module load cuda'`.""",
        "a CUDA library is not installed",
        "If the same code works in a terminal, reinstall nothing: give the kernel the terminal's "
        "LD_LIBRARY_PATH. Otherwise the library may be absent, of another version, or in a folder "
        "that is not searched, and the message does not tell which.",
    )
    COMPILER_NOT_FOUND = (
        "compiler-not-found",
        """The framework cannot find a part of the CUDA compiler: ptxas, libdevice, NVVM or NVRTC.

        JAX, Numba, CuPy and TensorFlow from 2.11 on compile GPU code while they run. Without these
        files they list the GPU, and fail at first use. This is a warning until `--deep` or a log
        shows such a failure.

        Install the framework's own CUDA packages, or name your toolkit: CUDA_HOME for Numba,
        XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER for JAX and TensorFlow.""",
        "ptxas or libdevice is missing",
        "Install the CUDA compiler's package in the build's CUDA version (nvidia-cuda-nvcc-cu12 "
        "with pip, cuda-nvcc with conda). For a toolkit elsewhere, give the kernel CUDA_HOME, or "
        "XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER.",
    )
    WORK_ON_CPU = (
        "work-on-cpu",
        """The GPU works, but the code leaves the work on the CPU.

        Most packages use the CPU until told otherwise. A PyTorch model has to be moved, and
        XGBoost, llama.cpp and ONNX Runtime each take an argument. A check warns of the notebook's
        models that are on the CPU. Data on the CPU is normal. In a log, this is an error.""",
        "the code leaves the work on the CPU",
        "Tell the package to use the GPU. With PyTorch, move both the model and each batch there.",
    )
    SONAME_NOT_SYMLINK = (
        "soname-not-symlink",
        """ldconfig says "... is not a symbolic link": a library was copied where a link belongs.

        This is harmless while the copy is the same build as the file beside it, and repairing the
        link seldom changes anything.""",
        "",
        "You can ignore this message, since ldconfig has done its work all the same. To silence "
        "it, replace the copy with a link to the file that has the full version in its name.",
    )
    DEVICES_DIFFER = (
        "devices-differ",
        """The kernel can use a GPU, but not the same ones as your login shell.

        A variable such as CUDA_VISIBLE_DEVICES differs between the two, often on purpose. On a
        shared machine, that can put a notebook on someone else's card. If the shell has no GPU at
        all, this is only a note.

        Unless you want the difference, give both the same value.""",
    )
    TOOLKIT_MISMATCH = (
        "toolkit-mismatch",
        """nvcc or CUDA_HOME belongs to another major version of CUDA than the framework's build.

        The framework can still use the GPU, whatever `nvcc --version` says. The difference matters
        only when you compile an extension, such as flash-attn.""",
        "",
        "To compile extensions, point CUDA_HOME at a toolkit of the build's major version.",
    )
    SHELL_UNAVAILABLE = (
        "shell-unavailable",
        """Your login shell gave no answer, so the kernel was checked without a comparison.

        A start-up file such as .bashrc hung, called `exit`, or started another program in the
        shell's place. The verdict on the kernel stands.

        Run `jupyter gpudoctor snapshot -o shell.json` in a terminal, then check with `--against
        shell.json`. Start-up files can skip their slow parts when JUPYTER_GPU_DOCTOR is set.""",
    )
    UNSUPPORTED_PLATFORM = (
        "unsupported-platform",
        """Libraries and devices cannot be checked on this system, or for this build.

        They are checked for NVIDIA's GPUs on Linux, WSL2 and Windows, and for AMD's on Linux.
        Elsewhere the check compares the Pythons and the variables, and reads or asks the
        frameworks. A Linux with musl, such as Alpine, is not covered: NVIDIA's driver and the
        frameworks' wheels are built for glibc.""",
    )
    HARMLESS = (
        "harmless",
        """A log has lines that look alarming, but that healthy runs print too.

        Frameworks log some routine events as warnings or errors: a library registered twice, a
        missing TensorRT, a note on NUMA or on CPU instructions. Many of NVIDIA's Xid errors are one
        program's own fault, and leave the card usable.

        Ignore these lines. If the GPU is not used, run `%gpudoctor` in the notebook to find the
        cause.""",
        "",
        "These lines need no action.",
    )
    UNEXPLAINED = (
        "unexplained",
        """The kernel cannot use the GPU, and the check found no reason.

        The report says what was seen and what was ruled out. If an experiment found a change that
        helps, the finding names that change.

        Check again with `--markdown`, and give the result to your admin or put it in a bug
        report.""",
        "",
        "This message alone does not tell the cause.",
    )
