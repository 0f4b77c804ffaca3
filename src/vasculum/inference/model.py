"""`vasculum.load_model` and the model that it returns."""

from vasculum.inference.predictor import Predictor
from vasculum.inference.segmentation import Segmentation
from vasculum.models.repository import DEFAULT_MODEL, ModelBundle, open_bundle
from vasculum.transforms.image import ImageSource, load_image
from vasculum.utils.filesystem import PathLike


class Model:
    """A model that is compiled for a device. It is accepted wherever a model's path is.

    Attributes:
        card: The contents of `model.json`.
        directory: The model directory.
        device: Where it runs.
    """

    def __init__(self, bundle: ModelBundle, device: str = "cpu") -> None:
        self.bundle, self.card, self.directory = bundle, bundle.card, bundle.directory
        self.device = device
        name = "vessels" if "vessels" in self.card.outputs else self.card.task
        self._predictor = Predictor({name: bundle}, device)
        self._predictor.get_backend(name)

    def __fspath__(self) -> str:
        return str(self.directory)

    def __repr__(self) -> str:
        return f"<Model {self.card.name} {self.card.version}>"

    def segment(self, image: ImageSource) -> Segmentation:
        """Segment the vessels in a file, or in an array of gray, RGB or RGBA pixels.

        Raises:
            ImageError: If `image` cannot be decoded.
            UsageError: If the model has no vessel output.
        """
        self.bundle.require_output("vessels")
        return Segmentation(self._predictor.predict(load_image(image)))


def load_model(model: PathLike = DEFAULT_MODEL, device: str = "cpu") -> Model:
    """Load a model.

    Args:
        model: A bundled model's name, a model directory, or a finished training run.
        device: `cpu` runs it with OpenVINO; `cuda`, `cuda:N` or `mps` with PyTorch.

    Raises:
        UsageError: If `model` is missing or invalid, or `device` is unavailable.
    """
    return Model(open_bundle(model), device)
