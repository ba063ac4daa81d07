"""Access to the GPU through the CUDA driver API. Nothing here knows about TensorRT.

`driver` defines the interface, which `with_bindings` and `with_pycuda` implement on two Python
libraries. `ring` uses it to overlap the upload, computation and download of successive frames.
"""

import os
from importlib import import_module

from edgecrack_runtime.engines.cuda.driver import Driver, no_driver_error
from edgecrack_runtime.errors import EdgecrackError, install_command

DRIVER_VARIABLE = "EDGECRACK_CUDA_DRIVER"
DRIVERS = {"cuda-bindings": "with_bindings", "pycuda": "with_pycuda"}
"""Each library's name on PyPI, and our module for it. The preferred one comes first."""


def open_driver(name: str | None = None) -> Driver:
    """Opens the first GPU that CUDA_VISIBLE_DEVICES makes visible."""
    name = name or os.environ.get(DRIVER_VARIABLE)
    if name and name not in DRIVERS:
        raise EdgecrackError(
            f"The CUDA library {name!r} is not known. "
            f"Set {DRIVER_VARIABLE} to {' or '.join(DRIVERS)}, or unset it."
        )
    wanted = [name] if name else list(DRIVERS)
    for each in wanted:
        try:
            module = import_module(f"{__name__}.{DRIVERS[each]}")
        except ModuleNotFoundError:
            continue
        except ImportError as error:  # pycuda is linked against the driver.
            if "libcuda." in str(error):
                raise no_driver_error() from error
            raise EdgecrackError(f"{each} cannot be loaded ({error}). Install it again.") from error
        driver: Driver = module.CudaDriver()
        return driver
    raise EdgecrackError(
        f"Running on a GPU needs {' or '.join(wanted)}, which is not installed. "
        f"Install it with: {install_command(wanted[0])}"
    )
