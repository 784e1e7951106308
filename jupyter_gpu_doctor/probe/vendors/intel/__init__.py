"""Intel's GPUs, which are checked by asking each package."""

from ..vendor import Vendor

VENDOR = Vendor(
    name="intel",
    maker="Intel",
    api="XPU",
    pci_id="0x8086",
    # Arc A and Flex, Arc B, Max, then the Arc graphics of Meteor, Arrow, Lunar and Panther Lake.
    models=r"0x(56[9a-c].|e2..|0b[6de].|7d[5d][15]|64a0|b0[89ab].)",
    platforms=("linux", "win32"),
    device="xpu",
    device_test="xpu.is_available",
    variables=("ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"),
    overrides=("ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"),
)
