"""Five estimators on the Lorenz system at 25 dB SNR, and the Bayesian fit against scikit-learn's."""

from functools import partial

import numpy as np
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from ..benchmark.timing import measure_min_seconds
from ..oscillator import (
    BayesianNetwork,
    CrossValidatedNetwork,
    Embedding,
    GeneralisedNetwork,
    RegularisedNetwork,
    RelevanceVectorMachine,
    grid,
    lorenz,
)
from ..oscillator.embedding import normalise_signal
from ..oscillator.networks import REGULARISATION_GRID
from .context import ExperimentContext

SNR_DB = 25
EMBEDDING = Embedding(3, 2)
BASIS = grid(3, 4)
TEST_EXAMPLES = 15_000


def run(context: ExperimentContext) -> dict:
    sizes = context.select((300, 3000, 15_000), (1000,))
    signal = normalise_signal(
        lorenz.observe(max(sizes) + TEST_EXAMPLES + EMBEDDING.span, SNR_DB, context.rng)
    )[0]
    inputs, targets = EMBEDDING.pairs(signal)
    test_inputs, test_targets = inputs[-TEST_EXAMPLES:], targets[-TEST_EXAMPLES:]
    repeats = context.select(7, 1)
    table, comparisons = [], []
    axes = context.add_figure("regularisation", 1, len(sizes))
    with threadpool_limits(1):
        for size, plot in zip(sizes, axes, strict=True):
            training = np.ascontiguousarray(inputs[:size]), targets[:size]
            bayesian, validated = BayesianNetwork(BASIS), CrossValidatedNetwork(BASIS)
            networks = {
                "bayesian": bayesian,
                "cross_validated": validated,
                "pseudo_inverse": RegularisedNetwork(BASIS, REGULARISATION_GRID[0]),
                "generalised": GeneralisedNetwork(BASIS),
                "relevance_vector": RelevanceVectorMachine(BASIS),
            }
            fits = {name: partial(network.fit, *training) for name, network in networks.items()}
            for name, fit_s in measure_min_seconds(fits, repeats).items():
                network = networks[name]
                errors = network.predict(test_inputs) - test_targets
                table.append(
                    {
                        "examples": size,
                        "estimator": name,
                        "test_error_db": 10 * np.log10(np.mean(errors**2) / np.var(test_targets)),
                        "regularisation": getattr(network, "regularisation_", None),
                        "weights": np.count_nonzero(network.weights_),
                        "fit_s": fit_s,
                    }
                )
            comparisons.append(_compare_with_scikit_learn(*training, repeats))
            plot.loglog(REGULARISATION_GRID, validated.validation_errors_, "o-", label="5-fold error")
            plot.axvline(validated.regularisation_, linestyle=":", label="cross-validated λ")
            plot.axvline(bayesian.regularisation_, color="C1", label="Bayesian λ")
            plot.set(title=f"{size} examples", xlabel="λ", ylabel="mean squared error")
        axes[0].legend()
    return {"estimators": table, "scikit_learn": comparisons}


def _compare_with_scikit_learn(inputs: np.ndarray, targets: np.ndarray, repeats: int) -> dict:
    """Every estimator starts from the inputs, so each is timed with building Φ."""
    network = BayesianNetwork(BASIS)
    # scikit-learn is timed at its own loose tolerance, and only compared at a tight one.
    reference = BayesianRidge(fit_intercept=False, alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0)
    search = GridSearchCV(
        Ridge(fit_intercept=False), {"alpha": REGULARISATION_GRID}, scoring="neg_mean_squared_error"
    )
    fits = {
        "bayesian_s": lambda: network.fit(inputs, targets),
        "bayesian_ridge_s": lambda: reference.fit(BASIS.compute_design_matrix(inputs), targets),
        "grid_search_s": lambda: search.fit(BASIS.compute_design_matrix(inputs), targets),
    }
    times_s = measure_min_seconds(fits, repeats)
    reference.set_params(tol=1e-12).fit(BASIS.compute_design_matrix(inputs), targets)
    differences = {
        "alpha": abs(network.alpha_ / reference.lambda_ - 1),
        "noise_variance": abs(network.noise_variance_ * reference.alpha_ - 1),
        "weights": np.linalg.norm(network.weights_ - reference.coef_) / np.linalg.norm(reference.coef_),
    }
    return {"examples": len(targets), **times_s, "relative_differences": differences}
