"""The manual's commands and examples run, its links resolve, and its tables are current."""

import re
import shlex
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import BIN, ROOT, make_synthetic_image, run_command, save_image
from typer.main import get_command
from typer.testing import CliRunner

import vasculum
from vasculum.cli import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = get_command(app).commands


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_has_example(name):
    assert f"Example: vasculum {name}" in COMMANDS[name].help


def test_every_documented_call_parses():
    texts = [text for page in PAGES for text in find_code_blocks(page, "sh")] + [
        c.help for c in COMMANDS.values()
    ]
    calls = re.findall(
        r"^\s*(?:Example: |.* -m )?vasculum (.+)", "\n".join(texts).replace("\\\n", ""), re.M
    )
    assert len(calls) > 20
    for name, *arguments in (shlex.split(call, comments=True) for call in calls):
        COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            pytest.param(f"docs/{name}.md", marks=pytest.mark.full)
            for name in ("segmenting", "measuring", "report")
        ),
    ],
)
def test_image_examples_run(page, retina, tmp_path):
    save_image(tmp_path / "photos/retina.jpg", retina)
    for block in find_code_blocks(ROOT / page, "sh"):
        for call in re.findall(r"^vasculum (.+)", block, re.M):
            assert run_command(*shlex.split(call, comments=True), cwd=tmp_path).returncode == 0
    script = "\n".join(["import vasculum", *find_code_blocks(ROOT / page, "python")])
    subprocess.run([BIN / "python", "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "out/vessels/retina.png").exists()


@pytest.mark.full
@pytest.mark.parametrize("page", ["training.md", "evaluating.md", "reproducing.md"])
def test_first_dataset_example_runs_on_public_data(page, data_directory, tmp_path):
    for directory in data_directory.iterdir():
        (tmp_path / directory.name).symlink_to(directory)
    (tmp_path / "data").symlink_to(data_directory)
    first = re.search(r"^vasculum (.+)", find_code_blocks(ROOT / "docs" / page, "sh")[0], re.M)[1]
    call = re.sub(r"--(minutes|steps) \d+", "--steps 2", first)
    process = run_command(*shlex.split(call, comments=True), cwd=tmp_path)
    assert process.returncode == 0, process.stderr


@pytest.fixture
def synthetic_datasets(tmp_path, monkeypatch):
    """A working directory with synthetic images for each data set that the manual names."""
    monkeypatch.chdir(tmp_path)
    names = [
        "DRIVE",
        "STARE",
        "data/STARE",
        "my-camera",
        "RITE",
        "HRF-AV",
        "DRIONS-DB",
        "Drishti-GS",
    ]
    for name, (seed, part) in product(names, enumerate(["train", "test"])):
        image, label = make_synthetic_image(seed)
        disc = np.hypot(*np.ogrid[-80:80, -80:80]) < 15
        av_colors = np.dstack([label & ~disc, label & False, label & disc])
        layers = {"images": image, "vessels": label, "arteries-veins": av_colors, "disc": disc}
        for layer, pixels in layers.items():
            save_image(tmp_path / name / layer / part / "eye.png", pixels)
    save_image(tmp_path / "other-tool/test/eye.png", make_synthetic_image(2)[1])
    save_image(tmp_path / "my-photos/eye.png", make_synthetic_image(3)[0])


@pytest.mark.full
def test_dataset_examples_run_on_synthetic_data(synthetic_datasets):
    for page in (
        ROOT / "docs" / f"{name}.md" for name in ("training", "evaluating", "reproducing")
    ):
        for call in re.findall(r"^vasculum (.+)", "".join(find_code_blocks(page, "sh")), re.M):
            arguments = shlex.split(re.sub(r" --(minutes|steps) \d+", "", call), comments=True)
            arguments = [
                "fast" if word == "precise" else word for word in arguments
            ]  # a quicker teacher
            arguments += ["--steps=2"] * (arguments[0] != "evaluate")
            arguments += ["--only=maf-net", "--width=2"] * (arguments[0] == "reproduce")
            assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0, call
        for script in find_code_blocks(page, "python"):
            exec(re.sub(r"steps=\d+", "steps=2", script), {"vasculum": vasculum})
    assert len(list(Path().glob("runs/*/model/weights.onnx"))) == 6
    assert Path("scores/scores.json").exists()
    assert Path("papers/tables/peng-5.csv").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        titles = re.findall(r"^#+ (.+)", linked.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("script", ["results_page.py", "columns_page.py"])
def test_generated_page_is_current(script):
    subprocess.run([sys.executable, ROOT / "scripts" / script, "--check"], check=True)
