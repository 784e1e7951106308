"""Finds secrets and the home folder in a text, and hides them."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from .text import printable

HIDDEN = "[hidden]"
MAX_LAST_WORDS = 300
_MOST_HEARD = 1 << 16
_SECRET_WORDS = (
    *("token", "secret", "password", "passwd", "passphrase", "pass", "pwd", "pw", "key"),
    *("credential", "credentials", "auth", "cookie", "_pat"),
)
# Not "bypass", "monkey", or the PWD of every shell.
_NAMED = (
    r"(?i:token|secret|passw(?:or)?d|passphrase|credentials?|cookie|(?:api|access|secret)key"
    r"|(?<![a-z])(?:pass|pw|key|auth)|_pwd|_pat)"
)
_VALUE = r"""(?:\\?"([^"]{1,4096})"|'([^']{1,4096})'|["']?((?:[^\s"':]|:(?![/\s]|$))+))"""
_KEY_FORMATS = (
    r"gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{20}|glpat-[\w-]{20}"
    r"|hf_[A-Za-z0-9]{30}|npm_[A-Za-z0-9]{36}"
    r"|sk-(?:(?:proj|ant|svcacct)-[\w-]{20}|[A-Za-z0-9]{20})|[sr]k_(?:live|test)_[A-Za-z0-9]{16}"
    r"|xox[abeprs]-\d[\w-]{10}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w-]{20}|pypi-Ag[\w-]{20}"
    r"|nvapi-[\w-]{30}|dapi[0-9a-f]{32}|eyJ[\w-]{10,512}\.eyJ[\w-]+\."
)
_KEY_SIGNS = "ghp_ gho_ ghu_ ghs_ ghr_ _pat_ glpat- hf_ npm_ sk- k_live k_test xox akia asia aiza"
# A pattern is compiled and run only on a text with one of its signs, which most reports lack.
# The secret is the last group that matched, or else the whole match.
_FORMS: tuple[tuple[Sequence[str], str], ...] = (
    (["@"], r"(?<![\w/])//([^/\s]{1,4096}|[^/\s:@]{0,256}:(?!/|\d+/)[^\s@]{1,256})@"),
    (["/t/"], r"/t/([a-z]{2}-[0-9a-f-]{36})"),  # a private conda channel
    (["sig"], r"(?i)[?&][\w-]{0,20}sig(?:nature)?=([^\s&\"']+)"),
    (_SECRET_WORDS, rf"""{_NAMED}(?:=| = |\\?["']: ?(?=\\?["']))(?![$…]){_VALUE}"""),
    (_SECRET_WORDS, rf"(?<![\w-])--(?!no-)[\w.-]{{0,60}}?{_NAMED} +(?![-$…]){_VALUE}"),
    (["pass", "key", "token"], rf"(?i:password|(?:api|access|secret).?(?:key|token)): {_VALUE}"),
    (["bearer ", "authorization"], r"(?i)(?:bearer|authorization\W{1,4}\w+) ([\w.~+/=-]{8,})"),
    (["-u ", "--user"], r"(?<!\S)(?:-u |--user[ =])[\"']?[\w.@-]{1,100}:(?!\d+\b)([^\s\"']+)"),
    (["private key"], r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*"),
    (
        [*_KEY_SIGNS.split(), "ya29.", "pypi-ag", "nvapi-", "dapi", "eyj"],
        rf"(?<![A-Za-z0-9])(?:{_KEY_FORMATS})[\w-]*",
    ),
)
_SIGNS = tuple({sign for signs, _ in _FORMS for sign in signs})


def names_a_secret(name: str) -> bool:
    name = name.lower().rstrip("_-0123456789")
    return name.endswith(_SECRET_WORDS) and not name.endswith(("askpass", "bypass", "cache_key"))


def _credentials(text: str) -> Iterator[tuple[int, int]]:
    """Where the text has a secret that its form gives away."""
    lower = text.lower().replace("_path", "_ path")  # or LD_LIBRARY_PATH would have a sign
    present = {sign for sign in _SIGNS if sign in lower}
    for signs, pattern in _FORMS if present else ():
        if not present.isdisjoint(signs):
            for match in re.finditer(pattern, text):
                yield match.span(match.lastindex or 0)


def credentials_in(text: str) -> set[str]:
    found = set()
    for start, end in _credentials(text):
        secret = text[start:end]
        if text[end : end + 1] == "@":  # a list of paths would split a URL at its colon
            user, colon, password = secret.partition(":")
            secret = password if colon else user
            found |= {f"{secret}@", user} if len(user) >= 16 else {f"{secret}@"}
        found.add(secret)
    # After `--ssl-key` stands a file's name, and after `--token=''` nothing.
    return {one for one in found - {HIDDEN} if one.strip("\"'@") and not one.startswith("/")}


def _spellings(secret: str) -> set[str]:
    """As a traceback, a shell or a URL would write it."""
    if re.fullmatch(r"[\w.-]*", secret, re.ASCII):
        return {secret}
    from urllib.parse import quote, unquote

    escaped = (repr(secret)[1:-1], json.dumps(secret)[1:-1], secret.replace("'", "'\"'\"'"))
    return {secret, *escaped, quote(os.fsencode(printable(secret)), safe=""), unquote(secret)}


def _is_unmistakable(secret: str) -> bool:
    """A password such as "jupyter" or "1234" is also a word or a number of our own sentences."""
    plain = secret.isalpha() or not any(map(str.isalpha, secret))
    return len(secret) >= (12 if plain else 6) or secret.endswith("@")


def hider(secrets: Iterable[str]) -> Callable[[str], str]:
    """For another program's text, where even a secret that is a plain word is blanked out."""
    spellings = {form for secret in secrets if secret for form in _spellings(secret)}

    def known(text: str) -> Iterator[tuple[int, int]]:
        for secret in spellings:
            start = text.find(secret)
            while start >= 0:
                end = start + len(secret.removesuffix("@") or secret)
                in_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                if len(secret) >= 10 or not in_a_word:
                    yield start, end
                start = text.find(secret, end)

    def hide(text: str) -> str:
        pieces: list[str] = []
        done = 0
        for start, end in sorted([*known(text), *_credentials(text)]):
            if start > done or not pieces:
                pieces += [text[done:start], HIDDEN]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    return hide


def home_shortener(*homes: str) -> Callable[[str], str]:
    """A function that writes these spellings of the home folder as ~. It reads no disk."""
    if os.name == "nt":  # cmd and Explorer do not know that sign
        return lambda text: text
    longest_first = sorted({home.rstrip("/") for home in homes} - {""}, key=len, reverse=True)
    either = "|".join(map(re.escape, longest_first)) or "(?!)"
    at_home = re.compile(rf"(?<![\w./~-])(?:{either})(?![\w-]|\.\w)")
    return lambda text: at_home.sub("~", text)


def home_expander(home: str) -> Callable[[str], str]:
    """The reverse, for a variable's value or a command's word."""
    return lambda text: re.sub(r"(?<![^:= ])~(?![^/:])", lambda _: home, text)


def redactor(home: str, secrets: Iterable[str]) -> Callable[[str], str]:
    """A function that writes the home folder as ~ and blanks out secrets."""
    shorten = home_shortener(home, home and os.path.realpath(home))
    hide = hider(filter(_is_unmistakable, secrets))
    return cache(lambda text: shorten(hide(text)))  # a report repeats itself


def last_words(output: str, secrets: Iterable[str]) -> str:
    """The last line that another program printed."""
    line = output.strip().rpartition("\n")[2]
    return hider(secrets)(line[:_MOST_HEARD])[:MAX_LAST_WORDS]  # a cut secret would be missed
