import json
from unittest import mock

from matplotlib.figure import Figure

from rtclf_tools.cli import main


def run_experiment(name, output_directory, *options):
    """Run the quick version of an experiment, and return its results.

    Its figures are checked for data but not rendered, which would take as long as the experiment.
    """

    def check_figure(figure, path, **_):
        assert all(axes.has_data() for axes in figure.axes)
        path.touch()

    with mock.patch.object(Figure, "savefig", check_figure):
        assert main(["experiment", name, "--out", str(output_directory), "--quick", *map(str, options)]) == 0
    assert list(output_directory.glob("*.png"))
    return json.loads((output_directory / "results.json").read_text())
