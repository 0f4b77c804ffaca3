import subprocess
import sys

import pytest
import torch
from helpers import QUICK_RECIPE

from vasculum.networks.precision import set_float32_precision


@pytest.mark.parametrize("caller_precision", ["tf32", "ieee"])
def test_precision_is_set_and_restored(caller_precision):
    backends = torch.backends
    operations = [backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv]
    with backends.flags(caller_precision):
        before = [operation.fp32_precision for operation in operations]
        with set_float32_precision():
            assert [operation.fp32_precision for operation in operations] == ["ieee"] * 3
            assert not backends.cudnn.allow_tf32
        assert [operation.fp32_precision for operation in operations] == before
    backends.cudnn.allow_tf32 = True  # PyTorch's default, for the tests that follow


@pytest.mark.full
def test_training_works_under_callers_fp32_precision(synthetic_dataset, tmp_path):
    script = (
        "import sys, torch, vasculum; torch.backends.fp32_precision = 'ieee'; "
        f"vasculum.train(*sys.argv[1:], recipe={QUICK_RECIPE}, steps=2)"
    )
    subprocess.run([sys.executable, "-c", script, synthetic_dataset, tmp_path], check=True)
    assert (tmp_path / "model/model.json").is_file()
