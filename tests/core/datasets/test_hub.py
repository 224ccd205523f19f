"""Hub ids, through huggingface_hub's own cache and with no network."""

from pathlib import Path

import pytest
import yaml
from huggingface_hub import constants

from simgym import UserError
from simgym.datasets import Dataset
from tests.demonstrations import write_v2


@pytest.mark.slow
def test_a_run_records_the_commit_of_a_hub_dataset(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    stored, commit = tmp_path / "hub/datasets--lab--waving", "a" * 40
    snapshot = write_v2(stored / "snapshots" / commit)
    (stored / "refs").mkdir()
    (stored / "refs/main").write_text(commit)
    assert len(Dataset("lab/waving")) == 3
    brief = "trainer.max_steps=1", "trainer.rollout_steps=2"
    code, printed = cli("train", "act", "trainer.dataset=lab/waving", *brief, "--out", "run")
    assert code == 0, printed
    assert (
        Path(yaml.safe_load(Path("run/config.yaml").read_text())["trainer"]["dataset"]) == snapshot
    )
    with pytest.raises(UserError, match="no folder lab/other, and the Hub"):
        Dataset("lab/other")
