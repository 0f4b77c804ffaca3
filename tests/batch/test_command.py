"""The installed command, as users and their schedulers treat it."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from helpers import (
    BIN,
    COMMAND,
    build_environment,
    load_image,
    read_results,
    run_command,
    save_image,
)

import vasculum

IMAGE_COUNT = 24


@pytest.fixture(scope="module")
def cohort(retina, quick_model, tmp_path_factory):
    """A directory of photographs, and the result of an undisturbed run on it."""
    directory = tmp_path_factory.mktemp("cohort")
    for index in range(IMAGE_COUNT):
        save_image(directory / "photos" / f"{index:02}.bmp", np.rot90(retina, index)[index:])
    vasculum.segment(directory / "photos", directory / "expected", model=quick_model)
    return directory


def read_outputs(directory):
    files = [*(directory / "vessels").iterdir(), directory / "results.csv"]
    return {path.name: path.read_bytes() for path in files}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def reset_sigint():
    """A shell starts background jobs with SIGINT ignored, which their children inherit."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def list_masks(directory):
    return list(directory.glob("vessels/*.png"))


def test_demo_writes_mask_and_overlay(tmp_path):
    process = run_command("demo", cwd=tmp_path)
    assert (process.returncode, process.stdout) == (0, "")
    mask, overlay = (
        load_image(tmp_path / f"vasculum-demo/{x}/retina.png") for x in ("vessels", "overlay")
    )
    assert mask.shape == (1411, 1411)
    assert np.unique(mask).tolist() == [0, 255]
    assert 0.04 < (mask > 0).mean() < 0.12
    assert (overlay[mask > 0][:, 2] > 170).all()
    assert "index.html" in process.stderr.splitlines()[-1]


def test_invalid_files_fail_alone_with_reasons(retina, quick_model, tmp_path):
    photos, output_directory = tmp_path / "photos", tmp_path / "out"
    content = save_image(photos / "left/p.01.JPG", retina).read_bytes()
    (photos / "cut.jpg").write_bytes(content[: len(content) // 2])
    (photos / "empty.png").touch()
    (photos / "text.tif").write_text("not an image")
    (photos / "notes.txt").write_text("not meant as one")
    save_image(photos / "black.png", np.zeros_like(retina))

    process = run_command(
        "segment", photos, "-o", output_directory, "--model", quick_model, "--probability"
    )

    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    assert "1 ok, 1 flagged, 3 failed (0 already done, 1 other file skipped)" in process.stderr
    rows = read_results(output_directory)
    for image, reason in [
        ("cut.jpg", "truncated"),
        ("empty.png", "empty"),
        ("text.tif", "not in a supported image format"),
    ]:
        assert rows[image]["status"] == "failed"
        assert reason in rows[image]["message"]
    assert rows["black.png"]["message"] == "the image is blank"
    single = vasculum.segment(photos / "left/p.01.JPG", model=quick_model)
    assert rows["left/p.01.JPG"]["model_version"] == vasculum.load_model(quick_model).card.version
    assert np.array_equal(load_image(output_directory / "vessels/left/p.01.png"), single.mask * 255)
    probability = load_image(output_directory / "probability/left/p.01.png")
    assert np.abs(probability - 255 * single.probability).max() < 0.51


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--model", "mafnet"], "Did you mean maf-net"),
        (["--workers", "0"], "--workers"),
        (["--device", "gpu"], "Invalid device 'gpu'"),
        (["missing.png"], "missing.png"),
    ],
)
def test_usage_error_exits_with_2(options, expected_error, cohort, tmp_path):
    process = run_command("segment", cohort / "photos/00.bmp", "-o", tmp_path, *options)
    assert process.returncode == 2
    assert expected_error in process.stderr
    assert "Traceback" not in process.stderr


@pytest.mark.parametrize("command", ["segment", "measure"])
def test_help_shows_no_type_names(command):
    text = run_command(command, "--help").stdout
    assert "--allow-insecure-scheduler" in text
    assert not re.search(r"list\[|<(str|path|int|float)", text)


@pytest.mark.parametrize(
    "signal_name", ["SIGKILL", pytest.param("SIGTERM", marks=pytest.mark.full), "SIGINT"]
)
def test_stopped_run_resumes(signal_name, cohort, quick_model, tmp_path):
    arguments = [
        "segment",
        cohort / "photos",
        "-o",
        tmp_path,
        "--model",
        quick_model,
        "--workers",
        "2",
    ]
    with subprocess.Popen(
        [COMMAND, *arguments], stderr=subprocess.PIPE, text=True, preexec_fn=reset_sigint
    ) as run:
        wait_until(lambda: len(list_masks(tmp_path)) >= 4)
        workers = psutil.Process(run.pid).children()
        run.send_signal(getattr(signal, signal_name))
        stderr = run.communicate()[1]
    assert "Traceback" not in stderr
    assert run.returncode != 0
    assert ("repeat the command to resume" in stderr) == (signal_name != "SIGKILL")
    wait_until(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))
    finished = {path: path.stat().st_mtime_ns for path in list_masks(tmp_path)}
    assert len(workers) == 2
    assert len(finished) < IMAGE_COUNT

    assert run_command(*arguments).returncode == 0
    assert read_outputs(tmp_path) == read_outputs(cohort / "expected")
    assert sum(path.stat().st_mtime_ns != mtime for path, mtime in finished.items()) <= 1


def test_concurrent_run_is_refused(cohort, quick_model, tmp_path):
    arguments = ["segment", cohort / "photos", "-o", tmp_path, "--model", quick_model]
    with subprocess.Popen([COMMAND, *arguments]) as first:
        wait_until(lambda: list_masks(tmp_path))
        first.send_signal(signal.SIGSTOP)
        second = run_command(*arguments)
        first.send_signal(signal.SIGCONT)
    assert (first.returncode, second.returncode) == (0, 2)
    assert "Another run" in second.stderr
    assert read_outputs(tmp_path) == read_outputs(cohort / "expected")


def test_file_that_crashes_worker_fails_alone(cohort, quick_model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def crash_on_open(event, values):\n"
        "    if event == 'open' and str(values[0]).endswith('02.bmp') and 'cv2' in sys.modules:\n"
        "        os._exit(139)\n"
        "sys.addaudithook(crash_on_open)\n"
    )
    photos, output_directory = sorted((cohort / "photos").iterdir())[:6], tmp_path / "out"
    process = run_command(
        "segment",
        *photos,
        "-o",
        output_directory,
        "--model",
        quick_model,
        env=build_environment(PYTHONPATH=str(tmp_path)),
    )
    rows = read_results(output_directory)
    assert process.returncode == 1
    assert "crashed" in rows.pop("02.bmp")["message"]
    assert [row["status"] for row in rows.values()] == ["ok"] * 5


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_script_needs_no_main_guard_and_respects_affinity(cohort, quick_model, tmp_path):
    photos = [str(path) for path in sorted((cohort / "photos").iterdir())[:3]]
    (tmp_path / "script.py").write_text(
        "import os, sys, vasculum\n"
        "del os.fork\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        f"print(vasculum.segment({photos}, 'out', model={str(quick_model)!r}).ok)\n"
        "print({'numpy', 'cv2'} & sys.modules.keys())\n"
    )
    process = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stdout == "3\nset()\n"
    assert "1 at a time" in process.stderr


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback, with TLS as docs/cohorts.md sets it up."""
    key, certificate, file = (tmp_path / name for name in ("key.pem", "cert.pem", "scheduler.json"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=vasculum"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": certificate}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__CERT": certificate, f"TLS__{role}__KEY": key}
    environment = build_environment(
        **{f"DASK_DISTRIBUTED__COMM__{k}": str(v) for k, v in settings.items()}
    )
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options += ["--protocol", "tls", "--scheduler-file", file]
    processes, log = [], tmp_path / "cluster.log"

    def start_dask(*arguments):
        call = [BIN / "dask", *arguments, *options]
        with log.open("a") as stream:
            processes.append(subprocess.Popen(call, stderr=stream, cwd=tmp_path, env=environment))
        return processes[-1]

    try:
        start_dask("scheduler", "--port", "0")
        workers = [start_dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        wait_until(lambda: log.read_text().count("Registered to") == 2)
        yield json.loads(file.read_text())["address"], environment, workers
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.full
def test_cluster_results_match_after_worker_dies(cluster, cohort, quick_model, tmp_path):
    (address, environment, workers), output_directory = cluster, tmp_path / "out"
    options = ["-o", output_directory, "--model", quick_model, "--scheduler", address]

    reader_dependent_path = tmp_path / "differs.png"  # its contents depend on who reads it
    reader_dependent_path.symlink_to("/proc/self/stat")
    refused = run_command(
        "segment", reader_dependent_path, *options[2:], "-o", tmp_path / "refused", env=environment
    )
    assert refused.returncode == 2
    assert "other contents" in refused.stderr

    with subprocess.Popen(
        [COMMAND, "segment", cohort / "photos", *options], env=environment
    ) as run:
        wait_until(lambda: len(list_masks(output_directory)) >= 4 or run.poll() is not None)
        workers[0].kill()
        assert len(list_masks(output_directory)) < IMAGE_COUNT
    assert run.returncode == 0
    assert read_outputs(output_directory) == read_outputs(cohort / "expected")
    assert not psutil.Process(workers[1].pid).children()
