"""`vasculum.demo`."""

import skimage.data

from vasculum.api.measurement import measure
from vasculum.batch.runner import Summary
from vasculum.reporting.builder import report
from vasculum.utils.filesystem import PathLike, expand_path, write_atomic
from vasculum.visualization import encode_png


def demo(output: PathLike = "vasculum-demo", *, device: str = "cpu") -> Summary:
    """Measure a CC0 photograph by Mikael Häggström, which ships in scikit-image, and report it.

    Args:
        output: The result directory, which also receives the photograph.
        device: `cpu`, `cuda`, `cuda:N` or `mps`.
    """
    image_path = expand_path(output) / "photographs" / "retina.png"
    if not image_path.exists():
        write_atomic(image_path, encode_png(skimage.data.retina()))
    summary = measure([image_path], output, overlay=True, device=device)
    report(output)
    return summary
