"""Puts the built sidebar into the wheel and the sdist. Without it, all the rest still installs."""

import compileall
import hashlib
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

INSTALLED = "share/jupyter/labextensions/jupyter-gpu-doctor"
SOURCES = ("package*.json", "rspack.config.js", "schema/*", "src/**/*", "style/**/*")
STAMP = "sources.sha256"
# Only the bundler is needed: the dev dependencies are for checking types and style.
NPM_STEPS = (
    "ci --omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund --fetch-retries=1",
    "run build",
)
SECONDS_A_STEP = 300


def sources(folder: Path) -> list[Path]:
    found = (path for pattern in SOURCES for path in folder.glob(pattern) if path.is_file())
    return sorted(path.relative_to(folder) for path in found)


def digest(folder: Path) -> str:
    contents = [(path.as_posix(), (folder / path).read_bytes()) for path in sources(folder)]
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def is_built(folder: Path) -> bool:
    """From these very sources: an old build must never be shipped."""
    stamp = folder / "dist" / STAMP
    return stamp.is_file() and stamp.read_text() == digest(folder)


def build(folder: Path, scratch: Path) -> None:
    """In a copy, which leaves a developer's node_modules and a read-only checkout alone."""
    npm = shutil.which("npm")
    if npm is None:
        raise FileNotFoundError("npm is not on PATH")
    for path in sources(folder):
        (scratch / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / path, scratch / path)
    if (folder / ".npmrc").is_file():
        shutil.copyfile(folder / ".npmrc", scratch / ".npmrc")
    for step in NPM_STEPS:
        command = [npm, *step.split()]
        subprocess.run(
            command, cwd=scratch, stdin=subprocess.DEVNULL, check=True, timeout=SECONDS_A_STEP
        )
    (scratch / "dist" / STAMP).write_text(digest(scratch))


def keep_for_next_time(built: Path, folder: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(folder / "dist", ignore_errors=True)
        shutil.copytree(built, folder / "dist", ignore=shutil.ignore_patterns(STAMP))
        shutil.copyfile(built / STAMP, folder / "dist" / STAMP)  # last, so a part never counts


class SidebarHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # pip compiles only what it copies, and a kernel's user may not
            compileall.compile_dir(Path(self.root, "jupyter_gpu_doctor"), quiet=2)
        self.scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        folder = Path(self.root, "labextension")
        built = folder / "dist"
        if not is_built(folder):
            built = Path(self.scratch.name, "dist")
            try:
                build(folder, built.parent)
            except (OSError, subprocess.SubprocessError) as error:
                self.app.display_warning(f"No sidebar (see docs/sidebar.md): {error}")
                return
            keep_for_next_time(built, folder)
        if self.target_name == "sdist":
            build_data["force_include"][str(built)] = "labextension/dist"
        else:
            build_data["shared_data"][str(built)] = INSTALLED

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
