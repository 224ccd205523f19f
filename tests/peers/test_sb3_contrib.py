import json
import os
import subprocess

import pytest

PYTHON = os.environ.get("SIMGYM_SB3_CONTRIB_PYTHON", "")


@pytest.mark.skipif(
    not PYTHON, reason="SIMGYM_SB3_CONTRIB_PYTHON must name a Python with simgym and sb3-contrib"
)
def test_sb3_contribs_models_act_as_they_do_there_with_no_trust():
    gaps = json.loads(subprocess.check_output([PYTHON, "-m", "tests.peers.contrib_side"]))
    assert "RecurrentPPO" in gaps
    assert gaps == pytest.approx(dict.fromkeys(gaps, 0), abs=1e-6)
