"""What logs say and what it means. Data only."""

from . import (
    amd,
    builds,
    devices,
    frameworks,
    host,
    libraries,
    makers,
    signs,
    statuses,
    surroundings,
    symptoms,
    windows,
    work,
)

_OF_THE_MACHINE = (host, devices, libraries, windows, amd, makers, surroundings)
_SUBJECTS = (*_OF_THE_MACHINE, builds, frameworks, work, statuses, symptoms, signs)
MESSAGES = dict(entry for subject in _SUBJECTS for entry in subject.MESSAGES.items())
