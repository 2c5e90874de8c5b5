"""`rtclf-tools experiment NAME --out DIR`: regenerate one published result.

Each NAME is a module of `rtclf_tools.experiments`, with underscores for hyphens. It is imported only when it
runs, and has `run(context: ExperimentContext) -> dict`. The result, which may hold NumPy values, is written
to results.json. `context.data_directory` is set for every experiment in NEEDS_DATA.
"""

import argparse
import importlib
import json
import re
from pathlib import Path

import numpy as np

from rtclf.atomic import check_overwrite, replacing
from rtclf.outputs.plot import is_plot_file

from ..experiments.context import ExperimentContext
from .options import add_seed_option

EXPERIMENTS = {
    "regularisation": "synthetic problem: no prior, one alpha, four alphas and ARD",
    "error-bars": "synthetic sweep: error bars where there were no training data",
    "model-selection": "evidence against test error, and the terms of the evidence",
    "mcmc": "the Gaussian approximation against Hamiltonian Monte Carlo",
    "protocols": "Kates's table: three feature sets, separate or mixed training and test",
    "evidence": "the sound classifier with one alpha and with ARD, as the training set shrinks",
    "unseen-class": "trained on speech and noise, tested on music; sigma against distance",
    "small-bars": "why the thesis's error bars were too small",
    "pruning": "accuracy against the number of weights kept",
    "trainer-speed": "time to reach a training error, against scikit-learn",
    "lorenz": "the oscillator model on the Lorenz system",
    "cross-validation": "the Bayesian regularisation factor against cross-validation",
    "phonemes": "the oscillator model on sustained speech sounds",
}
NEEDS_DATA = {"protocols", "evidence", "unseen-class", "small-bars", "pruning", "trainer-speed", "phonemes"}
# Known in advance, so that a file in the way is reported before the run. Default: the experiment's name.
FIGURE_NAMES = {
    "regularisation": ["regularisation", "regularisation-traces"],
    "lorenz": ["attractor", "sweep"],
    "cross-validation": ["regularisation"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "experiments:\n" + "\n".join(
        f"  {name:18}{summary}" for name, summary in EXPERIMENTS.items()
    )
    parser.add_argument("name", metavar="NAME", choices=EXPERIMENTS, help="one of the experiments below")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="for results.json and figures")
    parser.add_argument("--quick", action="store_true", help="run a small version, in seconds")
    parser.add_argument("--data", metavar="DIR", type=Path, help="recordings, for the experiments on sound")
    add_seed_option(parser)


def _is_results_file(path: Path) -> bool:
    with open(path, "rb") as file:
        return re.match(rb'\s*{\s*"experiment"\s*:', file.read(256)) is not None


def run(arguments: argparse.Namespace) -> None:
    name, results_path = arguments.name, arguments.out / "results.json"
    if name in NEEDS_DATA and arguments.data is None:
        raise ValueError(f"{name} needs --data, with the directories speech, music and noise")
    arguments.out.mkdir(parents=True, exist_ok=True)
    figure_paths = [arguments.out / f"{figure_name}.png" for figure_name in FIGURE_NAMES.get(name, [name])]
    check_overwrite(results_path, "an experiment's results", _is_results_file)
    for path in figure_paths:
        check_overwrite(path, "a plot", is_plot_file)

    context = ExperimentContext(arguments.quick, arguments.data, np.random.default_rng(arguments.seed))
    experiment = importlib.import_module("." + name.replace("-", "_"), "rtclf_tools.experiments")
    results = {"experiment": name, "quick": arguments.quick, "seed": arguments.seed} | experiment.run(context)
    text = json.dumps(results, indent=1, allow_nan=False, default=lambda array: array.tolist())
    with replacing(results_path) as temporary_path:
        temporary_path.write_text(text + "\n")
    for path in figure_paths:
        with replacing(path) as temporary_path:
            context.figures[path.stem].savefig(temporary_path, format="png", dpi=90)
    print(results_path)
