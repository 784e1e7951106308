"""What logs say and what it means. Data only."""

from . import devices, frameworks, host, libraries, signs, statuses, symptoms

_SUBJECTS = (host, devices, libraries, frameworks, statuses, symptoms, signs)
MESSAGES = dict(entry for subject in _SUBJECTS for entry in subject.MESSAGES.items())
