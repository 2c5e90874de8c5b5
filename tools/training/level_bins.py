"""Train Kates's design: fixed level histograms into one hidden layer, fitted to all examples at once."""

import logging
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from rtclf.chain.constants import LEVEL_BANDS
from rtclf.chain.filterbank import compute_centres_hz
from rtclf.features import compute_histograms
from rtclf.model.layers import Linear
from rtclf.model.spec import LevelHead, LevelHistogramEncoder, Model

from ..bayes.fitting import CollapseError, Schedule
from ..bayes.history import Cycle, History
from ..bayes.priors import GAUSSIAN_PRIORS, PRIORS
from ..bayes.pruning import iterate_pruning_path
from ..bayes.regressor import Regressor
from ..data.corpus import Corpus
from .calibration import Examples, fit_uncertainty_head
from .level_bins_examples import draw_examples
from .mixing import Mixer

logger = logging.getLogger("rtclf")

ENCODER = LevelHistogramEncoder(floor_db=-33.0, reference_s=1.0, time_constant_s=1.0)
MIN_STD = 0.1  # limits the gain of rarely hit bins, so that they are pruned first
SCHEDULE = Schedule(cycles=8, steps=200)
PRUNING_SCHEDULE = Schedule(cycles=2, steps=150, first_steps=150)
PRUNING_TOLERANCE = 0.005  # accepted relative increase in validation error
MAX_HIDDEN_COUNT = 32  # the Hessian grows with its square
MIN_EXAMPLE_COUNT = 100

_SINGLE_FRACTION = 0.25
_MIN_OUTPUT_STD = 1e-3


def train_level_bins(
    training: Corpus,
    validation: Corpus,
    rng: np.random.Generator,
    *,
    prior: str = "laplace",
    hidden: Sequence[int] = (8,),
    separate: bool = False,
    examples: int = 40_000,
) -> tuple[Model, History]:
    """Train a level-histogram model, and return it with its training curves.

    Args:
        training: The recordings to fit.
        validation: The recordings that select the pruning strength and calibrate the uncertainty.
        rng: Draws the mixtures and the initial weights.
        prior: One of PRIORS.
        hidden: Hidden layer sizes. Of several, the one with the highest evidence is trained.
        separate: Train on single classes instead of mixtures.
        examples: The number of training vectors.
    """
    _validate_options(prior, hidden, examples)

    def draw(mixer: Mixer, count: int, frames: int, earliest_s: float = 2.0) -> Examples:
        return draw_examples(
            mixer, level_histograms, count, rng, frames_per_mixture=frames, earliest_s=earliest_s
        )

    single_share = 1.0 if separate else _SINGLE_FRACTION
    mixer = Mixer(training, rng, single_share=single_share)
    logger.info("drawing %d examples", examples)
    training_examples = draw(mixer, examples, 2)
    validation_examples = draw(Mixer(validation, rng, single_share=single_share), examples // 5, 2)

    history = History(relevance_name="rise in validation error without the band (%)")
    hidden_count = (
        hidden[0]
        if len(set(hidden)) == 1
        else _select_hidden_count(training_examples, rng, prior, hidden, history)
    )
    regressor = _train_and_prune(
        untrained(training_examples, rng, prior, hidden_count), validation_examples, history
    )
    if regressor.predict(training_examples.histograms).std(axis=0).max() < _MIN_OUTPUT_STD:
        raise CollapseError("weights that matter")
    history.band_relevance = _compute_band_relevance(regressor, validation_examples)
    layers = _convert_layers(regressor, history)

    # Live sound is mixed whatever the training was, and the uncertainty head must cover the warm-up.
    warm_up_examples = draw(mixer, examples // 4, 8, earliest_s=0.0)
    mixed_examples = draw(Mixer(validation, rng), examples // 5, 2) if separate else validation_examples
    uncertainty = fit_uncertainty_head(ENCODER.frame_channels, *layers, warm_up_examples, mixed_examples)
    levels = LevelHead(training.classes, *layers, uncertainty)
    return Model(ENCODER, levels, dense_parameter_count=regressor.network.parameter_count), history


def level_histograms(samples: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the histograms (len(frames), 112) of mono 16 kHz `samples` at the frame indices `frames`."""
    return compute_histograms(samples, ENCODER)[frames]


def _validate_options(prior: str, hidden: Sequence[int], examples: int) -> None:
    if prior not in PRIORS:
        raise ValueError(f"unknown prior {prior!r}: choose from {', '.join(PRIORS)}")
    if not hidden or not all(1 <= hidden_count <= MAX_HIDDEN_COUNT for hidden_count in hidden):
        raise ValueError(f"hidden sizes must be in the range [1, {MAX_HIDDEN_COUNT}], got {list(hidden)}")
    if examples < MIN_EXAMPLE_COUNT:
        raise ValueError(f"examples must be at least {MIN_EXAMPLE_COUNT}, got {examples}")


def untrained(
    training_examples: Examples,
    rng: np.random.Generator,
    prior: str,
    hidden: int = 8,
    logistic_outputs: bool = True,
) -> Regressor:
    """Return a regressor with random weights for these examples. See `Regressor.untrained`."""
    return Regressor.untrained(
        training_examples.histograms,
        training_examples.targets,
        rng,
        prior=prior,
        hidden=hidden,
        logistic_outputs=logistic_outputs,
        min_std=MIN_STD,
    )


def _select_hidden_count(
    training_examples: Examples,
    rng: np.random.Generator,
    prior: str,
    hidden_counts: Sequence[int],
    history: History,
) -> int:
    # The evidence is an integral around a smooth peak, which only a Gaussian prior has.
    prior = prior if prior in GAUSSIAN_PRIORS else "gaussian"
    evidence = history.log_evidence_by_hidden
    for hidden_count in sorted(set(hidden_counts)):
        states = untrained(training_examples, rng, prior, hidden_count).training(SCHEDULE)
        for regressor in tqdm(states, f"{hidden_count} hidden", SCHEDULE.cycles, leave=False, disable=None):
            evidence[hidden_count] = regressor.log_evidence
        logger.info("%d hidden units: log evidence %.1f", hidden_count, evidence[hidden_count])
    best = max(evidence, key=evidence.__getitem__)
    logger.info("the evidence chooses %d hidden units", best)
    return best


def _train_and_prune(start: Regressor, validation_examples: Examples, history: History) -> Regressor:
    """Train, and under the Laplace prior go on to the smallest network that validates as well as the best."""

    def record_cycle(regressor: Regressor, stage: str) -> float:
        fit = regressor.fit
        cycle = Cycle(
            fit.mean_squared_error,
            regressor.compute_mse(validation_examples.histograms, validation_examples.targets),
            int(np.count_nonzero(fit.weights)),
            dict(zip(fit.prior.names, fit.prior.alpha.tolist(), strict=True)),
            fit.beta,
            fit.gamma,
        )
        history.cycles.append(cycle)
        message = "%s: error %.4f in training, %.4f in validation, %d weights"
        logger.info(message, stage, cycle.training_error, cycle.validation_error, cycle.weights)
        return cycle.validation_error

    for index, selected in enumerate(start.training(SCHEDULE), 1):
        min_error = record_cycle(selected, f"cycle {index} of {SCHEDULE.cycles}")
    if not selected.fit.prior.sparse:
        return selected

    kept_cycle_count = len(history.cycles)
    for strength, regressor in iterate_pruning_path(selected, PRUNING_SCHEDULE):
        error = record_cycle(regressor, f"pruning at {strength:.1f} α")
        min_error = min(min_error, error)
        if error <= (1 + PRUNING_TOLERANCE) * min_error:
            selected, kept_cycle_count = regressor, len(history.cycles)
        elif len(history.cycles) > kept_cycle_count + 2:
            break
    del history.cycles[kept_cycle_count:]
    logger.info("keeping the network of %d weights", history.cycles[-1].weights)
    return selected


def _compute_band_relevance(regressor: Regressor, validation_examples: Examples) -> dict[float, float]:
    baseline_error = regressor.compute_mse(validation_examples.histograms, validation_examples.targets)
    band_of_bin = np.arange(ENCODER.histogram_size) * LEVEL_BANDS // ENCODER.histogram_size
    relevance = {}
    for band, centre_hz in enumerate(compute_centres_hz()[1::2]):
        ablated = np.where(band_of_bin == band, regressor.scaling.mean, validation_examples.histograms)
        relevance[float(centre_hz)] = 100 * (
            regressor.compute_mse(ablated, validation_examples.targets) / baseline_error - 1
        )
    return relevance


def _convert_layers(regressor: Regressor, history: History) -> tuple[Linear, Linear]:
    """Return the runtime's two layers, for raw histograms and without dead units."""
    before = regressor.network
    network, weights = before.remove_dead_units(
        regressor.scaling.fold_into_weights(before, regressor.fit.weights)
    )
    first, second = network.split_layers(weights)
    history.kept = {
        "input weights": (int(np.count_nonzero(first[:, :-1])), before.hidden_count * before.input_count),
        "output weights": (int(np.count_nonzero(second[:, :-1])), before.output_count * before.hidden_count),
        "hidden units": (network.hidden_count, before.hidden_count),
        "histogram bins": (int(first[:, :-1].any(axis=0).sum()), before.input_count),
    }
    return Linear(first[:, :-1].T, first[:, -1]), Linear(second[:, :-1].T, second[:, -1])
