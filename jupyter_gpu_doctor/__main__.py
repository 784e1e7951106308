import os
import sys

if sys.path and not getattr(sys.flags, "safe_path", sys.flags.isolated):
    try:
        if sys.path[0] == os.getcwd():
            del sys.path[0]  # a json.py in the working directory must not replace the real one
    except OSError:  # it is gone, and so Python has not added it
        pass

from .host.importing import standard_library_first

with standard_library_first():  # PYTHONPATH may name that folder too
    from .cli import main

    sys.exit(main())
