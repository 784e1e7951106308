"""Recognises the lines that the doctor's own advice has, in a report that anyone may have made."""

import re

# No option that names a program or a file: an admin may well run it as root.
OWNERS_FIX = re.compile(
    r"(jupyter |%)gpudoctor fix( --as-service| --(pid|kernel|framework) \w[\w.-]*)*", re.ASCII
)
_GPU = r"[\w:.-]{1,80}"
_HARMLESS = (
    OWNERS_FIX.pattern,
    r"(sudo )?(ldconfig|reboot|dkms autoinstall|modprobe (-r )?nvidia(_uvm)?)",
    r"(sudo )?nvidia-(smi( -L)?|modprobe -u -c=0|bug-report\.sh)",
    rf"sudo nvidia-smi (--gpu-reset( -i {_GPU})?|-i {_GPU} (-c DEFAULT|-mig 0))",
    rf"sudo nvidia-smi mig -i {_GPU} -cgi 0 -C",
    r"(sudo systemctl enable --now|systemctl status) nvidia-fabricmanager",
    r"(sudo )?systemctl( --user)? edit \w[\w@.-]*",
    r"sudo setsebool -P container_use_(xserver_)?devices on",
    r"sudo usermod -aG (video|render|vglusers) \w[\w.-]*",
    r"dpkg -S (/[\w./+-]+) \|\| rpm -qf \1",
    r"DeviceAllow=/dev/nvidia[\w-]* rw",
    r"UnsetEnvironment=[A-Z_]+",
    r'#(SBATCH --gres=gpu:1|PBS -l (select=1:ngpus|nodes=1:gpus)=1|BSUB -gpu "num=1"|\$ -l gpu=1)',
    r'qsub -I -l (select=1:ngpus|nodes=1:gpus)=1|bsub -Is -gpu "num=1" bash|qrsh -l gpu=1',
    r"srun (--gres=gpu:1 --pty bash|jupyter lab)",
    r"(docker|podman) run (--gpus all|--runtime nvidia|--device nvidia\.com/gpu=all) \.\.\.",
    r" *(resources:|limits:|nvidia\.com/(gpu|mig-1g\.10gb): 1|runtimeClassName: nvidia)",
)
_VERBATIM = {
    *("hostname", "lspci -d 10de:", "timeout 30 nvidia-smi", "ls -l /dev/nvidia-caps"),
    *("cat /proc/self/cgroup", "findmnt -T /dev/nvidiactl", "crontab -e", "wsl --shutdown"),
    *("[Service]", "PrivateDevices=no", "gpus: all", "prime-select", "mokutil --import"),
    *("apptainer exec", "apptainer exec --nv IMAGE jupyter lab"),
    *("lxc config device add NAME gpu gpu", "lxc config set NAME nvidia.runtime=true"),
    *("--gpus all", "qsub -V", "compute"),
    "podman run --group-add keep-groups ...",
    "sudo dmesg -T | grep -E 'NVRM|Xid'",
    "grep -rn stubs /etc/ld.so.conf /etc/ld.so.conf.d",
    "sudo restorecon -v /dev/nvidia*",
    "sudo ausearch -m avc -ts recent | grep nvidia",
    "sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",
    "sudo nvidia-ctk system create-dev-char-symlinks --create-all",
    "echo quit | nvidia-cuda-mps-control",
    "jupyter gpudoctor snapshot -o shell.json",
    "options nvidia NVreg_PreserveVideoMemoryAllocations=1",
    "options nvidia NVreg_DeviceFileGID=NUMBER NVreg_DeviceFileMode=0660",
    "options nvidia_uvm uvm_disable_hmm=1",
    'KERNEL=="nvidia*|nvmap|nvhost-*|nvgpu*|dxg", GROUP="video", MODE="0660"',
    'ACTION=="add", DEVPATH=="/bus/pci/drivers/nvidia", RUN+="/usr/bin/nvidia-modprobe -u -c=0"',
}

_SIGN = r"[\w@+.,=/:~-]"
_PLAIN = f"{_SIGN}*"
_PAIR = rf"([A-Z_]+)=({_PLAIN}|'[\w@+.,=/:~ -]*')"
_SETS_VARIABLES = (
    rf"(export )?{_PAIR}|unset [A-Z_]+",
    rf'Environment="[A-Z_]+={_PLAIN}"',
    rf"(docker|podman) run( -e {_PAIR})+ \.\.\.",
    rf"(sudo -u USER |start\.sh |wsl\.exe -- )?env( -u [A-Z_]+| {_PAIR})+ jupyter lab",
)
_IN_KERNELSPEC = re.compile(rf'"([A-Z_]+)": "((?:{_SIGN}|\$\{{[A-Z_]+\}})*)",?', re.ASCII)
_INSTALLS = re.compile(
    r"([\w./~+-]*python[\d.]* -m (pip (un)?install|ipykernel install)|uv (pip|add|remove|sync)"
    r"|pixi (add|remove|reinstall)|(conda|mamba|micromamba) install)"
    r"( [\w@+.,=/:~-]+| '[\w@+.,=/:~<>!*\[\] -]+')+",
    re.ASCII,
)
_PREPARES = re.compile(
    rf"conda activate {_SIGN}+|\. {_SIGN}+/bin/activate"
    rf"|mkdir -p (~/gpu-libraries) && ln -sf( /{_SIGN}+)+ \1",
    re.ASCII,
)


def is_harmless(line: str) -> bool:
    return line in _VERBATIM or any(re.fullmatch(known, line, re.ASCII) for known in _HARMLESS)


def installs_packages(line: str) -> bool:
    return bool(_INSTALLS.fullmatch(line))


def prepares_a_terminal(line: str) -> bool:
    return bool(_PREPARES.fullmatch(line))


def settings(line: str) -> list[tuple[str, str]] | None:
    """The variables that it gives a value. None if it might do anything else."""
    if found := _IN_KERNELSPEC.fullmatch(line):
        name, entries = found[1], found[2].replace("${HOME}/", "~/").split(":")
        return [(name, ":".join(entry for entry in entries if entry != f"${{{name}}}"))]
    if not any(re.fullmatch(form, line, re.ASCII) for form in _SETS_VARIABLES):
        return None
    pairs = re.findall(rf"([A-Z_]+)=('[^']*'|{_PLAIN})", line, re.ASCII)
    return [(name.removeprefix("APPTAINERENV_"), value.strip("'")) for name, value in pairs]


def with_manifests_as_exports(lines: list[str]) -> list[str]:
    """A pod's manifest takes two lines for each variable."""
    pair = rf'\n  - name: ([A-Z_]+)\n    value: "({_PLAIN})"'
    if not re.fullmatch(f"env:({pair})+", text := "\n".join(lines), re.ASCII):
        return lines
    return [f"export {name}={value}" for name, value in re.findall(pair, text, re.ASCII)]
