"""Which model serves each output, and how often it runs."""

import sys

import numpy as np
import pytest
from helpers import ROOT, copy_model

import vasculum
from vasculum import UsageError
from vasculum.inference.backends.openvino_backend import OpenVinoBackend
from vasculum.inference.predictor import Predictor
from vasculum.models.repository import open_bundle
from vasculum.outputs import registry, scalars
from vasculum.transforms.image import FundusImage

V1_MODELS = ROOT / "tests/compatibility/v1/models"
ALL_OUTPUTS = {"vessels", "arteries-veins", "disc", "cup", "fovea", "quality", "fundus"}


@pytest.fixture
def forward_passes(monkeypatch):
    """The set of output names that each forward pass computed."""
    passes, run_backend = [], OpenVinoBackend.__call__

    def record_pass(self, inputs):
        logits = run_backend(self, inputs)
        assert len(self._request.results) == len(logits)  # the graph computes no other output
        passes.append(set(logits))
        return logits

    monkeypatch.setattr(OpenVinoBackend, "__call__", record_pass)
    return passes


def test_segment_computes_only_vessels_and_checks(forward_passes, retina):
    vasculum.segment(retina)
    assert forward_passes == [{"vessels", "disc", "fundus"}]


@pytest.mark.parametrize(
    "options", [{}, {"artery_vein_model": "arteries-veins", "disc_model": "disc"}]
)
def test_measure_runs_one_forward_pass(options, forward_passes, retina):
    vasculum.measure(retina, **options)
    assert forward_passes == [ALL_OUTPUTS]


@pytest.mark.parametrize("name", ["arteries-veins", "disc"])
def test_output_name_loads_that_output_of_default_model(name):
    card, default = vasculum.load_model(name).card, vasculum.load_model().card
    assert (card.name, card.task, card.version) == (name, name, default.version)
    assert card.scores["test"] == default.scores[f"test, {name}"]


@pytest.mark.parametrize(
    ("name", "dataset", "image"),
    [("arteries-veins", "RITE", "01_test"), ("disc", "reduced/PAPILA", None)],
)
def test_output_name_selects_task_to_evaluate(name, dataset, image, data_directory, tmp_path):
    directory = data_directory / dataset
    image = image or max((directory / "images").iterdir()).stem
    (split := tmp_path / "split.csv").write_text(f"image,part\n{image},test\n")
    scores = vasculum.evaluate(directory, name, split=split, allow_seen=True)
    assert scores["protocol"]["task"] == name
    assert scores["fov"]["pooled"]["dice"] > 0.78


@pytest.mark.filterwarnings("ignore:.*flagged")
@pytest.mark.parametrize(
    ("option", "name"),
    [("model", "vessels"), ("artery_vein_model", "arteries-veins"), ("disc_model", "disc")],
)
def test_default_model_serves_what_version_1_model_lacks(option, name, forward_passes, retina):
    result = vasculum.measure(retina, **{option: V1_MODELS / name})
    assert {name} in forward_passes
    assert sum(len(names) > 1 for names in forward_passes) == 1
    assert (result["fovea_x"], result["fovea_y"]) == pytest.approx((297, 298), abs=8)
    assert result["quality"] > 0.9
    attribute = {"vessels": "mask", "arteries-veins": "arteries_veins", "disc": "disc"}[name]
    default = vasculum.measure(retina)
    assert not np.array_equal(getattr(result, attribute), getattr(default, attribute))


def test_model_without_requested_output_is_refused(retina):
    with pytest.raises(UsageError, match="is a model for vessels, not for disc"):
        vasculum.measure(retina, disc_model="maf-net")


def test_one_module_adds_an_output(monkeypatch, retina, tmp_path):
    (tmp_path / "mean_logit.py").write_text(
        "from vasculum.outputs.base import ScalarOutput\n"
        "from vasculum.postprocessing.base import OutputPrediction\n"
        "SPEC = ScalarOutput(postprocess=lambda raw, _: OutputPrediction(raw.logits.mean()))\n"
    )
    model = copy_model(V1_MODELS / "disc", tmp_path / "model", task="mean-logit")
    with pytest.raises(UsageError, match="Invalid output name 'mean-logit'"):
        open_bundle(model)

    monkeypatch.setattr(scalars, "__path__", [*scalars.__path__, str(tmp_path)])
    monkeypatch.setattr(registry, "_specs", {})
    assert registry.list_outputs("scalar") == ["fundus", "mean-logit", "quality"]
    prediction = Predictor.from_bundle(open_bundle(model)).predict(FundusImage(retina))
    assert prediction["mean-logit"] == prediction.get_raw("mean-logit").logits.mean()
    del sys.modules[f"{scalars.__name__}.mean_logit"]
