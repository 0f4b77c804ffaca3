"""Segment the blood vessels in fundus photographs, and measure them.

The public names are listed in `__init__.pyi` and imported on first use, so that the command starts
quickly and PyTorch is needed only for training.
"""

from typing import Any

import lazy_loader

from vasculum.errors import UsageError
from vasculum.utils.log import configure_logging
from vasculum.utils.telemetry import disable_telemetry

disable_telemetry()
configure_logging()

_import_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    try:
        return _import_attribute(name)
    except UsageError as error:  # an extra is missing, and `help(vasculum)` must still work
        message = str(error)

    def raise_missing_extra(*_: object, **__: object) -> None:
        raise UsageError(message)

    raise_missing_extra.__name__, raise_missing_extra.__doc__ = name, message
    return raise_missing_extra
