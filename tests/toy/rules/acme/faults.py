from ...model.assess import NO_GPU_LISTED
from ...model.codes import Code
from ...model.report import Finding
from ...probe.vendors.vendor import Status
from .. import rule


@rule(Code.GPU_FAULT)
def overheated(case):
    listing = case.lead.compute
    if listing and case.vendor.status(listing["code"]) is Status.HARDWARE_ERROR:
        yield Finding("the Acme card is too hot", explains=frozenset({NO_GPU_LISTED}))
