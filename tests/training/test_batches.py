"""Sampling, augmentation and normalization."""

from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from helpers import compute_dice
from PIL import Image, ImageEnhance
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vasculum.datasets.loading import load_datasets
from vasculum.training.augmentation import camera, papers
from vasculum.training.augmentation.base import (
    UNIFORM_COUNT,
    ImageBatch,
    RandomSource,
    create_noise_table,
)
from vasculum.training.augmentation.policies import create_policy
from vasculum.training.augmentation.spatial import AffineParameters, SamplingGrid
from vasculum.training.cache import SCALAR_STRIDE, FrameCache
from vasculum.training.dataloader import DataLoader
from vasculum.training.distributed import DistributedContext
from vasculum.training.normalization import normalize_batch
from vasculum.training.preparation import prepare_frames
from vasculum.training.recipe import load_recipe
from vasculum.training.sampling import MISSING, Sampler
from vasculum.transforms.image import FundusImage
from vasculum.transforms.input_spec import InputSpec
from vasculum.transforms.preprocessing import build_network_inputs

CPU = DistributedContext(torch.device("cpu"))
APPEARANCE_KEYS = ["colour", "grey", "blur", "noise", "compression", "light", "lesions", "reflex"]
EVERY_TRANSFORM = dict.fromkeys([*APPEARANCE_KEYS, "far", "rim", "overexposure"], 0.5)
STYLES = ["camera", "fundus", "peng", "wang", "none"]


@pytest.fixture(scope="module")
def examples(synthetic_dataset):
    return load_datasets([synthetic_dataset], ["train"])[0].examples


@pytest.fixture(scope="module")
def noise_table():
    return create_noise_table(CPU.device)


@pytest.fixture
def create_sampler(examples, tmp_path_factory):
    def create_sampler(examples=examples, strides=None, **changes):
        recipe = load_recipe({"frame": {"size": 160}, **changes})
        directory = tmp_path_factory.mktemp("cache")
        cache = FrameCache(prepare_frames(examples, recipe, strides or {"vessels": 1}, directory))
        return Sampler(cache, cache.frames, recipe, 0)

    return create_sampler


def load_batch(sampler, step=0, context=CPU):
    loader = DataLoader(sampler, context)
    (request,) = loader.generate_requests([step])
    return loader.build_batch(loader.send_request(request))


def convert_to_batch(preprocessed, count=1):
    pixels, fov_mask, background = (
        torch.tensor(np.atleast_3d(x)).float().permute(2, 0, 1).repeat(count, 1, 1, 1)
        for x in (preprocessed.pixels, preprocessed.fov_mask, preprocessed.background)
    )
    contrast = torch.full((count, 1, 1, 1), preprocessed.contrast)
    return ImageBatch(pixels, fov_mask, background, contrast, (pixels[:, 1:2] < 70) * fov_mask)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"channels": "rg"},
        {"channels": "g"},
        {"normalise": False},
        {"normalise": False, "kind": "resize"},
        {"normalise": "decomposed", "multiple": 64},
    ],
)
def test_normalization_matches_inference(changes, retina):
    spec = InputSpec(size=256, **changes)
    preprocessed = FundusImage(retina[60:-60]).preprocess(spec)[1]
    actual = normalize_batch(spec, convert_to_batch(preprocessed))
    for values, expected in zip(actual, build_network_inputs(spec, preprocessed), strict=True):
        assert expected.std() > 0.1
        np.testing.assert_allclose(values[0].permute(1, 2, 0), expected, atol=5e-4)


@pytest.mark.parametrize("method", [SamplingGrid.sample_windows, SamplingGrid.gather_views])
@pytest.mark.parametrize("padding_mode", ["zeros", "border"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_sampling_grid_matches_opencv(method, padding_mode, mode):
    frames = np.random.default_rng(0).integers(1, 256, (2, 60, 80, 3), np.uint8)
    matrix = AffineParameters(0.7, (-0.8, 1.1), (0.1, 0)).build_matrix(np.array([20, 15]), (32, 48))
    matrices, shapes = torch.tensor(matrix).float().expand(2, 2, 3), torch.tensor([[60, 80]] * 2)
    grid, offsets = SamplingGrid(matrices, shapes, (32, 48), 1), torch.tensor([60 * 80, MISSING])
    actual, missing = method(grid, torch.tensor(frames).view(-1, 3), offsets, mode, padding_mode)
    matrix[:, 2] -= 0.5 + matrix[:, :2] @ (23.5, 15.5)
    expected = cv2.warpAffine(
        frames[1].astype(np.float32),
        matrix,
        (48, 32),
        flags=cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if mode == "nearest" else cv2.INTER_LINEAR),
        borderMode=cv2.BORDER_CONSTANT if padding_mode == "zeros" else cv2.BORDER_REPLICATE,
    )
    assert (0.1 < (expected == 0).mean() < 0.6) == (padding_mode == "zeros")
    np.testing.assert_allclose(actual.permute(1, 2, 0), expected, atol=0.01)
    assert not missing.any()


def test_image_label_and_fov_move_together(create_sampler):
    sampler = create_sampler(augmentation=dict.fromkeys(APPEARANCE_KEYS, 0.0), labels="binary")
    for step in range(3):
        batch = load_batch(sampler, step)
        (image,), target, weight = batch.inputs, batch.targets["vessels"], batch.weights["vessels"]
        assert target.unique().tolist() == [0, 1]
        assert weight.unique().tolist() == [0, 1]
        assert compute_dice(image.any(dim=1).numpy(), weight[:, 0].numpy() > 0) > 0.999
        dark, vessel = (image[:, 1] < -0.7).numpy(), (target[:, 0] > 0).numpy()
        shifted = [np.roll(dark, shift, axis) for shift in (1, -1) for axis in (1, 2)]
        assert compute_dice(dark, vessel) > max(0.75, *(compute_dice(x, vessel) for x in shifted))


def test_targets_at_different_strides_move_together(create_sampler, examples):
    labels = [example.labels | {"disc": example.labels["vessels"]} for example in examples[:2]]
    both = [replace(example, labels=each) for example, each in zip(examples, labels, strict=False)]
    sampler = create_sampler(both, {"vessels": 1, "disc": 2}, augmentation={"style": "fundus"})
    targets = load_batch(sampler).targets
    pooled = torch.nn.functional.avg_pool2d(targets["vessels"], 2)
    errors = [(pooled - targets["disc"].roll(shift, 3)).abs().mean() for shift in (0, -1, 1)]
    assert errors[0] < 0.5 * min(errors[1:])


def test_intensity_transforms_leave_labels_unchanged(create_sampler):
    plain, changed = (
        load_batch(create_sampler(batch=32, augmentation=dict.fromkeys(APPEARANCE_KEYS, value)))
        for value in (0.0, 1.0)
    )
    assert torch.equal(plain.targets["vessels"], changed.targets["vessels"])
    assert torch.equal(plain.weights["vessels"], changed.weights["vessels"])
    (image,) = changed.inputs
    assert image.isfinite().all()
    assert (image - plain.inputs[0]).abs().mean() > 0.1
    assert (image[:, 0] - image[:, 1]).abs().median() < 0.01  # `grey` is 1


@pytest.mark.parametrize("style", STYLES[:-1])
def test_each_transform_acts_only_on_selected_samples(style, retina, noise_table):
    policy = create_policy(
        load_recipe({"augmentation": EVERY_TRANSFORM | {"style": style}}).augmentation
    )
    preprocessed = FundusImage(retina[200:392, 200:392]).preprocess(InputSpec(size=128))[1]
    preprocessed.pixels[40:52] //= 3  # a wide vessel
    count = len(policy.transforms)
    uniforms = torch.rand(count + 1, count, UNIFORM_COUNT, generator=torch.manual_seed(0))
    is_selected = torch.eye(count + 1, count, dtype=torch.bool)

    def apply_transforms(is_dense):
        batch = convert_to_batch(preprocessed, count + 1)
        batch = batch._replace(pixels=batch.pixels * 0.99)
        return policy.apply_transforms(batch, (uniforms, noise_table), is_selected, is_dense)

    dense, sparse = apply_transforms(True), apply_transforms(False)
    torch.testing.assert_close(dense, sparse, atol=1e-2, rtol=0)
    changes = sum((x - x[-1]).flatten(1).abs().amax(1) for x in sparse)
    assert (changes[:-1] > 0).all()
    torch.testing.assert_close(sparse.pixels[-1:], convert_to_batch(preprocessed).pixels * 0.99)


def test_transform_frequencies_follow_recipe():
    policy = create_policy(load_recipe().augmentation)
    rng, counts = np.random.default_rng(0), Counter()
    for _ in range(4000):
        for transform, is_selected in zip(
            policy.transforms, policy.select_transforms(0, rng), strict=True
        ):
            counts[getattr(transform, "__module__", "").endswith("lesions") or transform] += (
                is_selected
            )
    assert counts[True] / 4000 == pytest.approx(0.3, abs=0.02)
    assert counts[camera.add_vessel_reflex] / 4000 == pytest.approx(0.15, abs=0.02)
    assert counts[camera.convert_to_gray] / 4000 == pytest.approx(0.1, abs=0.02)


def test_reflex_brightens_only_wide_vessels(noise_table):
    foreground = torch.zeros(1, 1, 64, 64)
    foreground[..., 10:19] = foreground[..., 45:47] = 1
    pixels, background = (100 - 40 * foreground).repeat(1, 3, 1, 1), torch.full((1, 3, 8, 8), 100.0)
    batch = ImageBatch(pixels, foreground, background, torch.ones(1, 1, 1, 1), foreground)
    random = RandomSource(torch.full((1, UNIFORM_COUNT), 0.5), noise_table)
    change = (camera.add_vessel_reflex(batch, random).pixels - pixels)[0, 1, 32]
    assert change.argmax() == 14
    assert change[14] > 10
    assert change[30:].max() == 0


def test_peng_epoch_has_original_and_three_of_each_operation(create_sampler, examples):
    frame = {"kind": "pad", "size": 160}
    batch = load_batch(create_sampler(examples[:1], extends="peng", frame=frame, batch=10))
    image = examples[0].load_image().rgb
    label = examples[0].read_label("vessels", image.shape)
    change = (batch.inputs[0].permute(0, 2, 3, 1).numpy() - image / 255)[:, 50:110, 50:110]
    is_rotated = np.array([not np.array_equal(x[0] > 0, label) for x in batch.targets["vessels"]])
    deviations = np.sort(np.sqrt((change[~is_rotated] ** 2).mean(axis=(1, 2, 3))))
    assert is_rotated.sum() == 3
    assert deviations[:4] == pytest.approx([0, 0.01, 0.01, 0.01], abs=0.001)
    assert deviations[4] > 0.02
    assert batch.weights["vessels"].min() == 1


def test_color_jitter_matches_pillow(retina, noise_table):
    preprocessed = FundusImage(retina).preprocess(InputSpec())[1]
    uniforms = np.random.default_rng(1).random(UNIFORM_COUNT, np.float32)
    image = Image.fromarray(preprocessed.pixels)
    factors = uniforms[:4] * [3, 1, 1, 3] + [0, 1, 1, 0]
    for name, factor in zip(("Color", "Brightness", "Contrast", "Sharpness"), factors, strict=True):
        image = getattr(ImageEnhance, name)(image).enhance(factor)
    random = RandomSource(torch.tensor(uniforms[None]), noise_table)
    actual = papers.jitter_color(convert_to_batch(preprocessed), random).pixels[0].clamp(0, 255)
    expected = np.array(image, float)
    assert np.abs(expected - actual.permute(1, 2, 0).numpy()).mean() < 1.5  # Pillow rounds down
    assert np.abs(expected - preprocessed.pixels).mean() > 15


def test_batch_depends_only_on_seed_and_step(create_sampler):
    sampler = create_sampler(augmentation=EVERY_TRANSFORM)
    whole = load_batch(sampler, 5)
    assert not torch.equal(whole.inputs[0], load_batch(sampler, 6).inputs[0])
    for rank in (0, 1):
        torch.manual_seed(rank)
        share = load_batch(sampler, 5, DistributedContext(CPU.device, rank, 2))
        torch.testing.assert_close(share.inputs[0], whole.inputs[0][rank::2], atol=1e-3, rtol=0)


def test_staged_frames_give_same_batch(create_sampler, monkeypatch):
    sampler = create_sampler()
    resident = load_batch(sampler)
    monkeypatch.setattr("vasculum.training.dataloader._fits_on_device", lambda *_: False)
    torch.testing.assert_close(load_batch(sampler), resident, atol=0, rtol=0)


@pytest.mark.parametrize("style", STYLES)
def test_batch_is_built_without_host_transfers(style, create_sampler, examples):
    """On the meta device, reading a value raises. A CUDA graph cannot capture either direction."""
    frame = {"size": 64, "normalise": "decomposed" if style == "fundus" else True}
    sampler = create_sampler(
        examples[:1], frame=frame, augmentation=EVERY_TRANSFORM | {"style": style}
    )
    loader = DataLoader(sampler, DistributedContext(torch.device("meta")))
    request = loader.send_request(next(loader.generate_requests([0])))

    class HostTensorCheck(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            assert function is not torch.ops.aten.lift_fresh.default
            assert all(x.is_meta for x in tree_leaves(args) if isinstance(x, torch.Tensor))
            return function(*args, **(kwargs or {}))

    with HostTensorCheck():
        assert loader.build_batch(request).inputs[0].shape == (8, 3, 96, 96)


def test_data_sets_are_drawn_by_their_shares(create_sampler, examples):
    named = [replace(e, dataset=name) for e, name in zip(examples, "abbbbcc", strict=False)]
    sampler = create_sampler(named, sampling={"a": 5.0, "b": 1.0, "absent": 50.0})
    names = {frame.offsets["image"]: frame.dataset for frame in sampler.cache.frames}
    counts = Counter(names[x] for x in sampler.draw_parameters(range(900)).offsets[:, 0].tolist())
    assert counts == pytest.approx({"a": 500, "b": 100, "c": 300}, abs=35)


def test_missing_labels_have_no_weight_and_scalars_no_augmentation(create_sampler, examples):
    partial = [examples[0], replace(examples[1], labels={"quality": 1.0})]
    sampler = create_sampler(partial, {"vessels": 1, "quality": SCALAR_STRIDE}, batch=20)
    batch, parameters = load_batch(sampler), sampler.draw_parameters(range(20))
    has_quality = batch.weights["quality"].flatten() == 1
    assert has_quality.sum() == 10
    assert torch.equal(batch.weights["vessels"].flatten(1).any(1), ~has_quality)
    assert torch.equal(batch.targets["quality"].flatten(), has_quality.float())
    assert torch.equal(parameters.is_selected.any(1), ~has_quality)
