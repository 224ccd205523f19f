import pytest

from simgym.cli import main


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "policy.onnx"
    with pytest.raises(SystemExit, match="0"):
        main(["export", "humanoid", "--out", str(path), "--int8"])
    return path
