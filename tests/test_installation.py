"""The package as users get it: without PyTorch, without a network, and telling nobody."""

import inspect
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest
from helpers import BIN, ROOT, build_environment, load_image, run_command, save_image

import vasculum

# Loaded by every Python process of a run, workers too.
NO_NETWORK = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        open({marker!r}, "a").write(event)
        raise OSError("no network")

sys.addaudithook(refuse)
"""
EXTRA_MODULES = ["torch", "onnx", "onnxscript", "pydicom", "distributed", "pandas", "pyarrow"]
NO_EXTRAS = f"sys.modules.update(dict.fromkeys({EXTRA_MODULES}))"


@pytest.fixture
def isolated_environment(tmp_path):
    """An environment with an empty home, no sign of CI, and a hook that records network use."""
    (tmp_path / "home").mkdir()
    (tmp_path / "site").mkdir()
    audit_hook = NO_NETWORK.format(marker=str(tmp_path / "home/network-was-used"))
    (tmp_path / "site/sitecustomize.py").write_text(audit_hook + NO_EXTRAS)
    unset = [
        "CI",
        "TF_BUILD",
        "JENKINS_URL",
        "PYTEST_CURRENT_TEST",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "OPENVINO_TELEMETRY_OPTOUT",
    ]
    return build_environment(
        HOME=str(tmp_path / "home"), PYTHONPATH=str(tmp_path / "site"), **dict.fromkeys(unset)
    )


def test_base_commands_use_no_network_and_leave_home_empty(
    isolated_environment, synthetic_test_dataset, tmp_path
):
    for arguments in (["demo"], ["evaluate", synthetic_test_dataset], ["models"]):
        process = run_command(*arguments, env=isolated_environment, cwd=tmp_path)
        assert process.returncode == 0, process.stderr
    assert list((tmp_path / "home").iterdir()) == []


def test_telemetry_is_disabled_before_openvino_import(isolated_environment, tmp_path):
    (tmp_path / "site/openvino.py").write_text(
        "import os, sys\n"
        "assert sys.modules['openvino_telemetry'] is None\n"
        "assert os.environ['OPENVINO_TELEMETRY_OPTOUT'] == '1'\n"
        "sys.exit('the stand-in is content')\n"
    )
    assert (
        "the stand-in is content"
        in run_command("demo", env=isolated_environment, cwd=tmp_path).stderr
    )
    script = "import vasculum; vasculum.load_model()"
    process = subprocess.run(
        [sys.executable, "-c", script], env=isolated_environment, capture_output=True, text=True
    )
    assert process.stderr == "the stand-in is content\n"


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["networks"], "train"),
        (["train", ".", "-o", "run"], "train"),
        (["reproduce", "all", "-o", "papers"], "train"),
        (["demo", "--device", "cuda"], "train"),
        (["segment", ".", "-o", "out", "--scheduler", "127.0.0.1:1"], "dask"),
    ],
)
def test_missing_extra_gives_install_command(arguments, extra, isolated_environment, tmp_path):
    process = run_command(*arguments, env=isolated_environment, cwd=tmp_path)
    assert process.returncode == 2
    assert f'pip install ".[{extra}]"' in process.stderr.splitlines()[-1]


def test_help_works_without_extras(isolated_environment):
    script = "import vasculum; help(vasculum); vasculum.train('a', 'b')"
    process = subprocess.run(
        [sys.executable, "-c", script], env=isolated_environment, capture_output=True
    )
    assert b"segment(" in process.stdout
    assert b"needs the train extra" in process.stderr


def test_public_functions_have_signatures():
    functions = filter(inspect.isfunction, (getattr(vasculum, name) for name in vasculum.__all__))
    assert sum(bool(inspect.signature(function).parameters) for function in functions) == 12


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_fresh_install_runs_outside_checkout(source, isolated_environment, retina, tmp_path):
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        build = [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT]
        subprocess.run(build, check=True, capture_output=True)
        (target,) = tmp_path.glob("*.whl")
        assert target.stat().st_size < 45e6
        assert "vasculum/training/recipes/peng.toml" in zipfile.ZipFile(target).namelist()
    venv.create(tmp_path / "venv")
    if source == "wheel":  # uv has the dependencies at hand
        install = [BIN / "uv", "pip", "install", "--python", tmp_path / "venv"]
    else:
        install = [sys.executable, "-m", "pip", "--python", tmp_path / "venv", "install"]
    subprocess.run(
        [*install, "-c", ROOT / "constraints.txt", target], check=True, capture_output=True
    )
    assert not list((tmp_path / "venv").glob("lib/*/site-packages/torch"))

    save_image(tmp_path / "photos/a.jpg", retina)
    for call in (["measure", "photos", "-o", "out"], ["report", "out"]):
        subprocess.run(
            [tmp_path / "venv/bin/vasculum", *call],
            check=True,
            cwd=tmp_path,
            env=isolated_environment,
        )
    assert 0.04 < (load_image(tmp_path / "out/vessels/a.png") > 0).mean() < 0.12
    assert list((tmp_path / "home").iterdir()) == []
    shutil.rmtree(tmp_path / "venv")
