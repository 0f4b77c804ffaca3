"""The commands of `docs/study.md` take photographs to a Methods paragraph."""

import re
import shlex

import pytest
from helpers import ROOT, save_image
from summary_helpers import read_summary_table
from typer.testing import CliRunner

import vasculum
from vasculum.cli import app


def find_blocks(language):
    text = (ROOT / "docs/study.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.full
def test_documented_study_runs(retina, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "photos/0012-left.jpg", retina, quality=95)
    save_image(tmp_path / "photos/0013-right.jpg", retina[:, ::-1], quality=95)
    (tmp_path / "photos/0014-right.jpg").write_bytes(b"not a photograph")
    (tmp_path / "study.csv").write_text(find_blocks("csv")[0])
    (tmp_path / "exclusions.csv").write_text('image,exclude\r\n"0013-right.jpg",1\r\n')
    calls = re.findall(r"^vasculum (.+)", "".join(find_blocks("sh")), re.MULTILINE)
    exit_codes = [
        CliRunner().invoke(app, shlex.split(call, comments=True), catch_exceptions=False).exit_code
        for call in calls
    ]
    assert exit_codes == [1, 0, 0]  # one photograph fails

    exclusions = [
        row["exclusion"] for row in read_summary_table(tmp_path / "out", "photographs.csv")
    ]
    assert exclusions == ["", "listed", "failed"]
    methods = (tmp_path / "out/summary/methods.md").read_text("utf-8")
    assert f"fast (version {vasculum.load_model().card.version})" in methods
    assert "The analysis included 1 participant at 1 visit." in methods

    exec(find_blocks("python")[0], variables := {})
    (row,) = variables["participants"].to_dict("records")
    assert (row["participant"], row["eye"], row["age"]) == ("0012", "left", "61")
    frame = vasculum.measure("photos/0012-left.jpg").to_pandas()
    assert frame["vessel_density"].tolist() == [row["vessel_density"]]
