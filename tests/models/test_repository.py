"""Opening model directories, and listing the bundled ones."""

import json

import pytest
from helpers import copy_model, run_command

import vasculum
from vasculum import UsageError
from vasculum.models.repository import list_bundled_models


def test_truncated_weights_are_refused(quick_model, tmp_path):
    weights = copy_model(quick_model, tmp_path / "m") / "weights.onnx"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UsageError, match="checksum"):
        vasculum.load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"threshold": 2}, "threshold = 2"),
        ({"frame": {"size": 10**6}}, "frame.size"),
    ],
)
def test_invalid_card_is_refused(changes, message, quick_model, tmp_path):
    with pytest.raises(UsageError, match=message):
        vasculum.load_model(copy_model(quick_model, tmp_path / "m", **changes))


def test_code_named_by_card_is_never_run(quick_model, synthetic_dataset, tmp_path):
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    name = f"{tmp_path}/code.py:Net"
    recipe = json.loads((quick_model / "model.json").read_text())["recipe"] | {"network": name}
    model = copy_model(quick_model, tmp_path / "m", network=name, recipe=recipe)
    vasculum.load_model(model)
    with pytest.raises(UsageError, match="no network named"):
        vasculum.train(synthetic_dataset, tmp_path / "run", from_model=model)
    assert not (tmp_path / "ran").exists()


def test_models_command_lists_bundled_models():
    listed = json.loads(run_command("models", "--json").stdout)
    assert sorted(model["name"] for model in listed) == sorted(list_bundled_models())
    assert f"{vasculum.load_model().card.name} (default)" in run_command("models").stdout


def test_directory_with_bundled_name_is_ambiguous(quick_model, tmp_path, monkeypatch):
    copy_model(quick_model, tmp_path / "maf-net" / "model")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="both a bundled model and a directory"):
        vasculum.load_model("maf-net")
    assert vasculum.load_model("./maf-net").card.name == "quick"
    assert vasculum.load_model("bundled:maf-net").card.name == "maf-net"
