import pytest

from rtclf_tools.cli import main


def test_missing_recordings_are_named(tmp_path, capsys):
    command = ["experiment", "pruning", "--out", str(tmp_path)]
    assert main(command) == 1
    assert "needs --data" in capsys.readouterr().err
    (tmp_path / "speech").mkdir()
    assert main([*command, "--data", str(tmp_path)]) == 1
    assert "no directory for music or noise" in capsys.readouterr().err


@pytest.mark.parametrize("file_name", ["results.json", "sweep.png"])
def test_other_kinds_of_file_are_not_overwritten(tmp_path, capsys, file_name):
    (tmp_path / file_name).write_text('{"notes": 1}')
    assert main(["experiment", "lorenz", "--out", str(tmp_path)]) == 1
    assert "will not be overwritten" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"notes": 1}']
