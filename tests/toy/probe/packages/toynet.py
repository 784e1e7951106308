"""A made-up package, which computes on Acme's GPUs."""

import os

from ..loaders.system import gpu_needs
from ..runtime.files import assigned, existing
from .package import Load, Package, PackageFiles


def read(folder, search_path):
    version = assigned(os.path.join(folder, "__init__.py"), "__version__")
    native = existing(folder, "libtoynet_gpu.so")
    if not native:
        return PackageFiles("cpu", version)
    loads = [Load(gpu_needs(native[0]), native, linked=True)]
    return PackageFiles("gpu", version, loads=loads, vendor="acme")


PACKAGE = Package(
    name="toynet",
    title="ToyNet",
    read=read,
    native_folders=["toynet"],
    distributions="toynet",
    recipe=lambda needs: None,
    smoke_test='step("adding"); import toynet; toynet.add(1, 2)',
)
