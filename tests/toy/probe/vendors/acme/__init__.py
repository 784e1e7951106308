"""A made-up maker of GPUs, whose driver has one call."""

import ctypes
import os

from ..vendor import Driver, Family, Status, Vendor


class AcmeDriver(Driver):
    def __init__(self, handle, announce):
        self._library, self._announce = ctypes.CDLL(None), announce
        self._library._handle = handle

    def initialise(self):
        self._announce("acmeInit")
        return self._library.acmeInit()

    def listing(self, initialise=True):
        code = self.initialise() or None
        gpu = {"index": 0, "name": "Acme One"} | dict.fromkeys(
            ("uuid", "pci", "capability", "error")
        )
        failure = {"call": code and "acmeInit", "code": code, "error": code and "ACME_ERROR"}
        return {"gpus": [] if code else [gpu], "version": "1.0", **failure}

    def create_context(self):
        return None


VENDOR = Vendor(
    name="acme",
    maker="Acme",
    api="AcmeCompute",
    is_present=lambda: os.path.exists(os.path.expanduser("~/acme-card")),
    driver="libacme.so.1",
    open_driver=AcmeDriver,
    statuses={1: Status.NO_DEVICE, 2: Status.HARDWARE_ERROR},
    libraries=[Family("libacme"), Family("libacmeblas")],
    mask="ACME_VISIBLE_DEVICES",
)
