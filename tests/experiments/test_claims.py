"""Verdicts and tables from results whose scores are known."""

import pytest

from vasculum.experiments.claims import FAILS, HOLDS, INCONCLUSIVE, ClaimEvaluator
from vasculum.experiments.definitions import EXPERIMENT_NAMES, Claim, load_experiments
from vasculum.experiments.rendering import render_experiment
from vasculum.experiments.results import ResultSet, ScoreRecord, TrainingConfig, write_result
from vasculum.networks.registry import create_network

DEFAULT_CONFIG = TrainingConfig(recipe="default", steps=3000)
MAIN_TABLE, ABLATIONS = load_experiments(["peng-4", "peng-5"])


def make_record(row, dice, repeat=0, budget=DEFAULT_CONFIG, component_error=10):
    """Ten images of 1,000 vessel pixels in 10,000, whose Dice varies around a mean."""
    true_positives = [round(1000 * dice) + change for change in range(-45, 46, 10)]
    counts = [
        [n, 1000 - n, 1000 - n, 8000 + n, 1, 1, 1, 1, 1, 1, component_error, 1]
        for n in true_positives
    ]
    return ScoreRecord(
        row=row,
        network=row,
        hardware="a CPU",
        budget=budget,
        trained_on=("STARE",),
        scored_on="STARE",
        repeat=repeat,
        seed=repeat,
        code="",
        public_split=True,
        recipe={"steps": budget.steps or 1250},
        pixels=1,
        threshold=0.5,
        made_with={},
        protocol={},
        people=list("abcdefghij"),
        areas={"fov": [0.9, 0.8, 1], "whole_image": [0.9, 0.8, 1]},
        counts={"fov": counts, "whole_image": counts},
    )


SEED_RECORDS = [
    make_record("maf-net", dice, repeat) for repeat, dice in enumerate([0.818, 0.82, 0.822])
]


def get_outcome(results, **claim):
    claim_definition = Claim(text="", row="maf-net", columns=["STARE"], **claim)
    return (
        ClaimEvaluator(ResultSet(results, [])).evaluate_claim(ABLATIONS, claim_definition).outcome
    )


# The seeds' deviation is 0.002, so one seed against three is noise within 2 * 0.002 * sqrt(4 / 3).
@pytest.mark.parametrize(
    ("baseline", "expected"),
    [(0.815, HOLDS), (0.816, INCONCLUSIVE), (0.824, INCONCLUSIVE), (0.825, FAILS)],
)
def test_difference_must_exceed_seed_noise(baseline, expected):
    assert (
        get_outcome([*SEED_RECORDS, make_record("sa-unet", baseline)], beats=["sa-unet"])
        == expected
    )


def test_missing_seeds_or_rows_are_inconclusive():
    weak, brief = make_record("sa-unet", 0.7), TrainingConfig(recipe="default", steps=100)
    assert get_outcome([SEED_RECORDS[0], weak], beats=["sa-unet"]) == INCONCLUSIVE
    assert get_outcome([*SEED_RECORDS, weak], beats=["sa-unet", "unet"]) == INCONCLUSIVE
    assert (
        get_outcome([*SEED_RECORDS, make_record("sa-unet", 0.7, budget=brief)], beats=["sa-unet"])
        == INCONCLUSIVE
    )
    assert (
        get_outcome([*SEED_RECORDS, make_record("sa-unet", 0.9)], beats=["sa-unet", "unet"])
        == FAILS
    )


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [((0.8, 20), HOLDS), ((0.8, 5), FAILS), ((0.84, 20), FAILS), ((0.822, 20), INCONCLUSIVE)],
)
def test_component_error_claim_allows_dice_margin(baseline, expected):
    claim = {"scores": ["component_error"], "costs_at_most": {"dice": 0.003}, "beats": ["sa-unet"]}
    assert (
        get_outcome(
            [*SEED_RECORDS, make_record("sa-unet", baseline[0], component_error=baseline[1])],
            **claim,
        )
        == expected
    )


def test_difference_uses_metric_precision():
    evaluator = ClaimEvaluator(
        ResultSet([*SEED_RECORDS, make_record("sa-unet", 0.8, component_error=17)], [])
    )
    scores = ["dice", "component_error"]
    claim = Claim(text="", row="maf-net", beats=["sa-unet"], scores=scores, columns=["STARE"])
    reason = evaluator.evaluate_claim(ABLATIONS, claim).reason
    assert "Dice +0.0200 (+0.0200 to +0.0200)" in reason
    assert "Component error -7.0 (-7.0 to -7.0)" in reason


def test_evidence_separates_missing_from_measured_comparisons():
    baselines = {"unet": 0.7, "liot": 0.819}
    evaluator = ClaimEvaluator(
        ResultSet([*SEED_RECORDS, *(make_record(*each) for each in baselines.items())], [])
    )

    def get_reason(*beats):
        claim = Claim(text="", row="maf-net", beats=list(beats), columns=["STARE"])
        return evaluator.evaluate_claim(ABLATIONS, claim).reason

    assert get_reason("resunet", "unet", "liot").startswith(
        "Comparisons: 1 for, 1 undecided, 1 not run. STARE, against liot"
    )
    assert get_reason("resunet", "r2u-net") == "maf-net and resunet lack comparable runs on STARE."


@pytest.mark.parametrize(("width", "expected"), [(16, HOLDS), (8, INCONCLUSIVE)])
def test_row_is_compared_with_runs_at_its_own_width(width, expected):
    config = DEFAULT_CONFIG.model_copy(update={"width": width})
    records = [make_record("unet", 0.8 + repeat / 1000, repeat, config) for repeat in range(3)]
    evaluator = ClaimEvaluator(ResultSet([*records, make_record("mafe-net", 0.85)], []))
    claim = Claim(text="", row="mafe-net", beats=["unet"], columns=["STARE"])
    assert evaluator.evaluate_claim(MAIN_TABLE, claim).outcome == expected


def test_own_width_matches_network_default():
    def get_shapes(name):
        return [parameter.shape for parameter in create_network(name).parameters()]

    (row,) = (row for row in MAIN_TABLE.rows if row.own_width)
    assert get_shapes(row.network) == get_shapes(f"{row.network}-{row.own_width}")


def test_only_paper_recipe_refutes_published_score():
    assert get_outcome([make_record("maf-net", 0.836)]) == HOLDS
    assert get_outcome([make_record("maf-net", 0.835)]) == INCONCLUSIVE
    assert (
        get_outcome([make_record("maf-net", 0.9).model_copy(update={"public_split": False})])
        == INCONCLUSIVE
    )
    assert get_outcome([make_record("maf-net", 0.7, budget=TrainingConfig(recipe="peng"))]) == FAILS
    assert (
        get_outcome([make_record("maf-net", 0.83, budget=TrainingConfig(recipe="peng"))])
        == INCONCLUSIVE
    )


def test_table_shows_published_scores(tmp_path):
    brief = make_record("unet", 0.5, budget=TrainingConfig(recipe="default", steps=9))
    for index, each in enumerate(
        [*SEED_RECORDS, brief, make_record("liot", 0.8, budget=TrainingConfig(recipe="peng"))]
    ):
        write_result(tmp_path / "scores" / f"{index}.json", each)
    results = ResultSet.from_directory(tmp_path)
    page = render_experiment(MAIN_TABLE, results, ClaimEvaluator(results)).replace("\\", "")
    assert "| maf-net | default, 3,000 steps, 3 seeds | 0.820 ± 0.002 (0.80" in page
    assert (
        ") [0.836] | 0.964 ± 0.000 [0.973] | 0.820 ± 0.002 [0.885] | 0.980 ± 0.000 [0.981]" in page
    )
    assert "| unet | default, 9 steps, undertrained | 0.500" in page
    assert "| liot | peng, in full, reproduction | 0.800" in page
    assert "| mafe-net |" not in page
    assert "These were not run: DRIVE; resunet, attention-unet, " in page


def test_experiment_definitions_are_consistent():
    rows = {}
    for experiment in load_experiments(EXPERIMENT_NAMES):
        names, columns = {row.name for row in experiment.rows}, {c.name for c in experiment.columns}
        for row in experiment.rows:
            assert rows.setdefault(row.name, (row.network, row.changes)) == (
                row.network,
                row.changes,
            )
        for row in (*experiment.rows, *experiment.quoted):
            assert set(row.paper) <= columns
            assert all(len(figures) == len(experiment.scores) for figures in row.paper.values())
        for claim in experiment.claims:
            assert {claim.row, *claim.beats} <= names
            assert set(claim.columns) <= columns
