import pytest
import soundfile
from random_models import make_full_model
from recorded import make_two_scene_signal

from rtclf.cli import main
from rtclf.model.serialization import save_model


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a directory with a.wav, and returns its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", make_two_scene_signal(16_000, 6.1)[:96_000], 16_000, "FLOAT")

    def run(line, *more_arguments):
        capsys.readouterr()
        status = main([*line.split(), *more_arguments])
        output, messages = capsys.readouterr()
        return status, output, "".join(line for line in messages.splitlines(True) if "compiling" not in line)

    return run


@pytest.fixture(scope="session")
def full_model_path(tmp_path_factory):
    """A model file with random weights and every head."""
    path = tmp_path_factory.mktemp("model") / "full.npz"
    save_model(make_full_model(), path)
    return str(path)
