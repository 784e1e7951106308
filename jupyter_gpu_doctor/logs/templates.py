"""The catalogue's templates, compiled into one expression that finds them all in a single pass.

A template is a message as it is printed, with three additions:

    {version}   a field from catalogue/fields.py; {version2} is a second one
    {a|b|}      any of these wordings
    …           up to 160 characters of anything, which are never quoted

Case, quotation marks and the amount of white space do not matter, so a message may be wrapped.
Every repetition is bounded, which makes the search linear.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

from .catalogue.fields import FIELDS, SPACE, WORDINGS, fold, literal
from .message import Catalogue, Message

_GAP = rb"[^\x1e]{0,160}"
_WORD_END = rb"(?![a-z0-9_])"
_WORD_START = rb"[^a-z0-9_]"
_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")
_PART = re.compile(r" ?… ?|\{(\w+?)(\d?)\}|[^{…]+?(?= ?…|\{|$)")
_OWN_WORD = re.compile(rb"\{\w+\}|(\w+)")  # not a field's name
_PLAIN_START = re.compile(rb"[a-z]*(?![?*+{])")


class Template:
    def __init__(self, message: Message, text: str) -> None:
        self.message, self.text = message, text

    def steps(self, capture: bool = False) -> list[bytes]:
        """The expression, in pieces that templates with the same beginning can share."""
        steps: list[bytes] = []
        for part in _PART.finditer(self.text):
            if part[1] and capture:
                steps.append(b"(?P<%b>%b)" % (part[0][1:-1].encode(), FIELDS[part[1]]))
            elif part[1]:
                field = FIELDS[part[1]]
                start = _PLAIN_START.match(field)
                split = start.end() if start else 0
                steps += [*(bytes([letter]) for letter in field[:split]), field[split:]]
            elif "…" in part[0]:
                steps.append(_GAP + b"?")
            elif steps[-1:] == [_GAP + b"?"]:
                # `re` looks for a letter many times faster after a greedy repeat.
                first, *rest = literal(part[0].encode())
                steps[-1:] = [_GAP + first, *rest]
            else:
                steps += literal(part[0].encode())
        while steps[-1] == SPACE:
            steps.pop()
        return [*steps, _WORD_END] if self.text[-1].isalnum() else steps

    @cached_property
    def _expression(self) -> re.Pattern[bytes]:
        return re.compile(b"".join(self.steps(capture=True)))

    @cached_property
    def after(self) -> re.Pattern[bytes] | None:
        return re.compile(self.message.after.encode()) if self.message.after else None

    def fields(self, text: bytes, folded: bytes, start: int) -> tuple[tuple[str, bytes], ...]:
        match = self._expression.match(folded, start)
        assert match, self.text
        return tuple((name, text[slice(*match.span(name))]) for name in match.re.groupindex)

    def could_be_in(self, folded: bytes) -> bool:
        return all(word in folded for word in _OWN_WORD.findall(fold(self.text.encode())))

    def quote(self, fields: dict[str, str]) -> str:
        return self.text.format_map(fields | WORDINGS)


def wordings(template: str) -> Iterator[str]:
    pieces = _CHOICE.split(template)
    choices = [piece.split("|") if index % 2 else [piece] for index, piece in enumerate(pieces)]
    return map("".join, product(*choices))


class Finder:
    def __init__(self, catalogue: Catalogue, within: bytes | None = None) -> None:
        """Compiling every template takes long. For one short text, give it as `within`."""
        self._templates: list[Template] = []  # in the order of their groups
        every = [
            Template(message, text)
            for message, templates in catalogue.items()
            for template in templates
            for text in wordings(template)
        ]
        if within is not None:
            folded = fold(within)
            every = [template for template in every if template.could_be_in(folded)]
        tree = self._tree([(template.steps(), template) for template in every], 0)
        # A quick look at two bytes spares most words the tree, in any script.
        starts = [fold(one.text.encode()) for one in every if one.text[0] != "{"]
        first, second = (re.escape(bytes({start[at] for start in starts})) for at in (0, 1))
        ahead = rb"(?=[a-z%b][a-z%b])" % (first, second)
        self.expression = re.compile(_WORD_START + ahead + tree)

    def template(self, match: re.Match[bytes]) -> Template:
        return self._templates[(match.lastindex or 0) - 1]

    def _tree(self, rows: Sequence[tuple[list[bytes], Template]], depth: int) -> bytes:
        """Shared beginnings are matched once. An empty group at each end names the match."""
        shared = b""
        while len({b"".join(steps[depth : depth + 1]) for steps, _ in rows}) == 1:
            if depth == len(rows[0][0]):
                self._templates.append(rows[0][1])
                return shared + b"()"
            shared, depth = shared + rows[0][0][depth], depth + 1
        branches: dict[bytes, list[tuple[list[bytes], Template]]] = {}
        for row in rows:
            branches.setdefault(b"".join(row[0][depth : depth + 1]), []).append(row)
        # The fullest reading wins, so letters go before fields, and an end comes last.
        order = sorted(
            branches, key=lambda one: (one in (b"", _WORD_END), _GAP in one, len(one) > 1)
        )
        trees = [self._tree(branches[step], depth) for step in order]
        return shared + b"(?:%b)" % b"|".join(trees or [b"(?!)"])
