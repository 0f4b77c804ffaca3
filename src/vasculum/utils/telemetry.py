"""Disables the telemetry of dependencies.

OpenVINO sends an event and stores an identifier in the home directory as soon as it is imported.
The package's `__init__` calls `disable_telemetry` before any such import, in workers too.
"""

import os
import sys


def disable_telemetry() -> None:
    """Opt out of the telemetry of OpenVINO, the only dependency that has any."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    # Blocking the import makes OpenVINO use its own stub. That holds whichever release of the
    # telemetry package is installed, and shortens each worker's start.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
