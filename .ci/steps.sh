# The steps of .ci/run and .ci/full, which source this file. Run those as root on Debian: they
# install packages. The sidebar needs Node 20.19 or newer on PATH, with npm. Other Pythons come
# from pyenv or else from micromamba. .ci/full also unpacks NVIDIA's libraries into the tests' cache,
# from the system's Debian mirror and through micromamba, and likewise Slurm, Podman, sudo and
# Apptainer.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Packages, which flags for apt-get may precede.
install_from_debian() {
  if ! dpkg -s ${*##-*} >/dev/null 2>&1; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -yq "$@"
  fi
}

set_up() {
  install_from_debian gcc git libc6-dev zsh fish tcsh dash openssh-client environment-modules \
    chromium fonts-dejavu-core direnv

  # Outside the checkout, and readable by all, since some tests run it as another user.
  tools=$(mktemp -d)
  trap 'rm -rf "$tools"' EXIT
  chmod 755 "$tools"
  python3 -m venv "$tools"
  export PATH="$tools/bin:$PATH"
  # Not yet the dev extra, which the README's command must do without.
  pip install -q ".[test]" ruff mypy
}

lint() {
  ruff check .
  ruff format --check .
  mypy
  (cd labextension && npm ci --no-audit --no-fund && npx tsc --noEmit && npm run lint)
}

# Each test, unless it needs a real GPU, is chosen by exactly one of the next three steps.

test_as_the_readme_does() {
  pytest -n auto
}

test_what_needs_root_programs_or_time() {
  pip install -q ".[dev]"
  pytest -n auto -m "(root or system or slow) and not full"
}

test_the_rest() {
  install_from_debian firefox-esr
  install_from_debian --no-install-recommends wine wine64 gcc-mingw-w64-x86-64-win32
  pip install -q ".[dev]"
  pytest -n auto -m full
}

# They get the tests that lean most on the interpreter.
test_on_the_oldest_and_newest_python() {
  local pythons python
  pythons=$(PYTHONPATH=tests:examples python -c '
from support.packages import PYTHONS
from support.pythons import python_of
print(python_of(PYTHONS[0]), python_of(PYTHONS[-1]))')
  for python in $pythons; do
    "$python" -m venv --clear "$tools/other"
    "$tools/other/bin/pip" install -q ".[test]"
    "$tools/other/bin/pytest" -n auto -m "interpreter and not (root or system)"
  done
}

check_before_landing() {
  lint
  test_as_the_readme_does
  test_what_needs_root_programs_or_time
}
