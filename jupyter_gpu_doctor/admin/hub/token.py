"""Reads the API token, without ever repeating it."""

import os
import re

from charset_normalizer import from_bytes

from ... import DoctorError

VARIABLE = "JUPYTERHUB_API_TOKEN"
_MAX_FILE = 8192
_AS_SAVED = re.compile(rf"""(?:(?:export +)?{VARIABLE}=|token +|Bearer +)?(["']?)([!-~]+)\1""")


def read(file: str | None, is_in_url: bool = False) -> str:
    source, text = (VARIABLE, os.environ.get(VARIABLE)) if file is None else _content(file)
    if text is None:
        ignored = " A token or password in the URL is not used." if is_in_url else ""
        raise DoctorError(f"No API token was given: set {VARIABLE}, or use --token-file.{ignored}")
    if not text.strip():
        raise DoctorError(f"{source} is empty; it should hold the hub's API token.")
    found = _AS_SAVED.fullmatch(text.strip())
    if not found or len(text) > _MAX_FILE // 2:
        raise DoctorError(f"{source} should hold one API token, on one line, and nothing else.")
    return found[2]


def _content(file: str) -> tuple[str, str]:
    path = os.path.expanduser(file)
    # `--token SECRET` is short for this option, so a bare word may be the token itself.
    is_a_name = os.path.lexists(path) or re.search(r"[/\\.]", file)
    source = f"The token file {file}" if is_a_name else "The file that --token-file names"
    try:
        with open(path, "rb") as stream:
            data = stream.read(_MAX_FILE + 2)
    except OSError as error:
        raise DoctorError(f"{source} cannot be read: {error.strerror}.") from None
    # A token is random letters, which the library would otherwise take for a wrong decoding.
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16"], threshold=99).best()
    if text is None:
        raise DoctorError(f"{source} is not text; it should hold one API token.")
    return source, str(text)
