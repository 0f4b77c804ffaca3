"""Recipes, and how they are resolved for a network and its data."""

import json

import numpy as np
import pytest
from helpers import make_synthetic_image, run_command, save_image

from vasculum import UsageError, create_network
from vasculum.datasets.loading import load_datasets
from vasculum.models.repository import BUNDLED_DIRECTORY
from vasculum.training.cache import FrameCache
from vasculum.training.planning import plan_phase, split_examples
from vasculum.training.preparation import prepare_frames
from vasculum.training.recipe import RECIPE_DIRECTORY, load_recipe, load_stored_recipe
from vasculum.transforms.image import FundusImage
from vasculum.transforms.input_spec import InputSpec
from vasculum.transforms.scale_estimation import measure_widest_vessels

RECIPE_NAMES = sorted({path.stem for path in RECIPE_DIRECTORY.glob("*.toml")} - {"default"})


def resolve_for_data(directories, source, network="maf-net-2"):
    recipe = load_recipe(source)
    examples = split_examples(load_datasets(directories, ["train"], outputs=["vessels"]), recipe)
    return plan_phase(create_network(network), recipe, 0, examples).recipe, examples


@pytest.mark.parametrize(
    ("name", "datasets", "kind", "size", "steps"),
    [
        ("peng", ["DRIVE"], "pad", 592, 100 * 200 // 8),
        ("peng", ["STARE"], "resize", 512, 100 * 100 // 8),
        ("peng", ["CHASE_DB1"], "pad", 1008, 100 * 200 // 8),
        ("peng", ["DRIVE", "STARE", "CHASE_DB1"], "resize", 512, 100 * 500 // 8),
        ("wang", ["DRIVE"], "resize", 448, 200 * 800 // 4),
    ],
)
def test_paper_recipes_match_papers(name, datasets, kind, size, steps, data_directory):
    recipe, examples = resolve_for_data([data_directory / each for each in datasets], name)
    assert recipe.frame == InputSpec(kind=kind, size=size, normalise=False)
    assert (recipe.steps, recipe.patch, recipe.threshold) == (steps, 0, 0.5)
    assert list(recipe.optimiser.model_dump().values()) == ["adamw", 0.001, 0, "constant"]
    assert {example.part for example in examples} == {"train"}


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_named_recipe_loads_and_changes_default(name):
    assert load_recipe(name) != load_recipe()


@pytest.mark.parametrize(
    ("network", "frame"),
    [
        ("liot-2", {"normalise": False}),
        ("fundus-net-2", {"normalise": "decomposed", "multiple": 64}),
    ],
)
def test_network_gets_its_input_under_any_recipe(network, frame, synthetic_dataset):
    assert resolve_for_data([synthetic_dataset], "default", network)[0].frame == InputSpec(**frame)


@pytest.mark.parametrize(
    ("changes", "network", "message"),
    [
        ({"frame": {"normalise": "decomposed"}}, "maf-net-2", "gives two inputs"),
        ({"outputs": ["disc"]}, "maf-net-2", "the network has only vessels"),
        ({"outputs": ["vessels", "cup"]}, "fundus-net-2", "has a label for cup"),
        ({"styles": {"drawn": 7}}, "fundus-net-2", r"styles\.drawn = 7"),
        ({"frame_for": {"chase": {"size": 640}}}, "maf-net-2", r"frame_for\.chase"),
    ],
)
def test_recipe_unfit_for_network_or_data_is_refused(changes, network, message, synthetic_dataset):
    with pytest.raises(UsageError, match=message):
        resolve_for_data([synthetic_dataset], changes, network)


def test_recipe_changes_only_named_keys(tmp_path):
    text = 'extends = "peng"\r\nsteps = 7\r\n[optimiser]\r\nrate = 1\r\n[frame]\r\nsize = 256\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    recipe = load_recipe(tmp_path / "mine.toml")
    assert (recipe.steps, recipe.epochs, recipe.optimiser.rate) == (7, 0, 1)
    assert (recipe.optimiser.schedule, recipe.frame.size, recipe.frame_for) == ("constant", 256, {})


def test_tables_by_name_merge_and_clear():
    recipe = load_recipe({"extends": "peng", "frame_for": {"DRIVE": {"size": 640}}})
    assert recipe.frame_for["DRIVE"] == InputSpec(kind="pad", size=640, normalise=False)
    recipe = load_recipe({"extends": "fundus-fast", "sampling": {"Mine": 9}, "styles": {}})
    assert (recipe.sampling["FIVES"], recipe.sampling["Mine"], recipe.styles) == (24, 9, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz = 5", "stepz: there is no such key"),
        ("[optimiser]\nlr = 0.1", "optimiser.lr: there is no such key"),
        ("batch = 0", "batch = 0"),
        ("batch = true", "batch = True"),
        ("patch = 100", "patch = 100"),
        ("patch = 32", "patch must be at least 64"),
        ("threshold = 50", "threshold"),
        ("[optimiser]\nrate = nan", "optimiser.rate = nan"),
        ('[frame]\nkind = "circle"', "frame.kind = 'circle'"),
        ("loss = { cross_entropy = 0, dice = 0 }", "cross_entropy or dice"),
        ("loss_for.cup = { cross_entropy = 0, dice = 0 }", "loss_for.cup"),
        ("loss_for.cups = { dice = 0 }", "cups"),
        ("vessel_widths = [9, 5]", r"vessel_widths = \[9, 5\]"),
        ('vessel_widths = [5, 9]\ntask = "disc"', "vessel_widths needs"),
        ("steps = 1,5", "line 1"),
        ('extends = "mine.toml"', "extends itself"),
    ],
)
def test_invalid_key_or_value_is_refused_by_name(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_recipe(tmp_path / "mine.toml")


def test_stored_recipe_is_migrated_without_defaults(monkeypatch, tmp_path):
    expected = load_recipe("peng")
    stored = expected.model_dump(exclude={"sampling": True, "augmentation": {"overexposure"}})
    monkeypatch.setattr("vasculum.training.recipe.RECIPE_DIRECTORY", tmp_path)
    assert load_stored_recipe(stored) == expected
    del stored["batch"]
    with pytest.raises(UsageError, match="batch"):
        load_stored_recipe(stored)


def test_bundled_cards_have_complete_recipes():
    cards = [json.loads(path.read_bytes()) for path in BUNDLED_DIRECTORY.glob("*/model.json")]
    assert cards
    for card in cards:
        assert load_stored_recipe(card["recipe"]).network == card["network"]


@pytest.mark.full
def test_command_refuses_before_any_work(synthetic_dataset, tmp_path):
    process = run_command("train", synthetic_dataset, "-o", tmp_path / "run", "--recipe", "pang")
    assert process.returncode == 2
    assert "Did you mean" in process.stderr
    assert "Traceback" not in process.stderr
    assert not (tmp_path / "run").exists()


def test_person_in_two_data_sets_stays_in_one_part(
    synthetic_dataset, synthetic_test_dataset, tmp_path
):
    rows = [f"eye{n:02},train,{n % 4}\n" for n in (0, 1, 2, 3, 20, 21)]
    rows += [f"eye{n:02},train,{n}\n" for n in (22, 23)]
    (tmp_path / "split.csv").write_text("image,part,person\n" + "".join(rows))
    directories = [synthetic_dataset, synthetic_test_dataset]
    datasets = load_datasets(directories, ["train"], tmp_path / "split.csv")
    examples = split_examples(datasets, load_recipe({"validation": 0.5}))
    assert len({(e.person, e.part) for e in examples}) == len({e.person for e in examples})


def test_frames_are_zoomed_to_vessel_widths(tmp_path):
    image = make_synthetic_image(0, 200)[0]
    save_image(tmp_path / "set/images/a.png", image)
    save_image(tmp_path / "set/vessels/a.png", (np.arange(200) % 50 < 5) & image.any(axis=2))
    examples = load_datasets([tmp_path / "set"], ["train"])[0].examples
    size = round(FundusImage(image).fov.diameter)
    recipe = load_recipe({"frame": {"size": size}, "vessel_widths": [10, 12]})
    cache = FrameCache(prepare_frames(examples, recipe, {"vessels": 1}, tmp_path / "cache"))
    label = cache.read_layer(cache.frames[0], "vessels")[..., 0] > 127
    assert measure_widest_vessels(label) == pytest.approx(10, abs=1.5)
