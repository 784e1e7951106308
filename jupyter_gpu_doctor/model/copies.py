"""The copies of libraries that the survey found."""

import os

from .changes import Change
from .facts import Copy, ForeignCopy, Library, Survey
from .variables import LIBRARY_PATH


def folder_of(copy: Copy | ForeignCopy | Library) -> str:
    return os.path.dirname(copy["path"] or "")


def usable_copies(survey: Survey | None, name: str) -> list[Copy]:
    """The most trusted first."""
    return [
        copy
        for copy in (survey["copies"] if survey else ())
        if os.path.basename(copy["path"]) == name and not copy["problem"] and not copy["stub"]
    ]


def foreign_copies(survey: Survey | None, name: str) -> list[ForeignCopy]:
    foreign = survey["foreign"] if survey else ()
    return [copy for copy in foreign if os.path.basename(copy["path"]) == name]


def addition(folder: str, survey: Survey | None, first: bool = False) -> Change:
    if survey and folder in survey["general_folders"]:
        return Change("link", LIBRARY_PATH, folder)
    return Change("prepend" if first else "append", LIBRARY_PATH, folder)
