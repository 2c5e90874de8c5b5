"""The log evidence and its terms against the test error, for networks of several sizes."""

import numpy as np
from scipy.stats import spearmanr

from ..bayes.fitting import Schedule
from .context import ExperimentContext
from .synthetic import draw_mixtures, make_regressor

# With fewer hidden units than this a network cannot represent three gains, so any criterion rejects it.
MIN_HIDDEN_COUNT = 3


def run(context: ExperimentContext) -> dict:
    schedule = context.select(Schedule(10, 200), Schedule(5, 60))
    test = draw_mixtures(3000, context.rng)
    results = {}
    subplots = context.add_figure("model-selection", 2, 2)
    for column, size in enumerate(context.select((1000, 5000), (400, 2000))):
        training = draw_mixtures(size, context.rng)
        networks = []
        for hidden in context.select(np.repeat([1, 2, 3, 4, 6, 8, 12, 16], 5).tolist(), [1, 2, 3, 4, 6]):
            regressor = make_regressor(training, context.rng, "gaussian", hidden).trained(schedule)
            networks.append(
                {
                    "hidden": hidden,
                    "test_mse": regressor.compute_mse(*test),
                    "log_evidence": regressor.log_evidence,
                    "terms": regressor.evidence_terms(),
                }
            )
        results[size] = _summarise_networks(networks)
        _plot_networks(subplots[column::2], size, networks)
    subplots[2].legend(fontsize="x-small")
    return {"examples": results}


def _summarise_networks(networks: list[dict]) -> dict:
    def compute_correlation(subset: list[dict]) -> float:
        return spearmanr(
            [network["log_evidence"] for network in subset], [network["test_mse"] for network in subset]
        )[0]

    return {
        "rank_correlation": compute_correlation(networks),
        "rank_correlation_of_large_enough": compute_correlation(
            [network for network in networks if network["hidden"] >= MIN_HIDDEN_COUNT]
        ),
        "highest_evidence": max(networks, key=lambda network: network["log_evidence"]),
        "lowest_test_error": min(networks, key=lambda network: network["test_mse"]),
        "networks": networks,
    }


def _plot_networks(subplots: np.ndarray, size: int, networks: list[dict]) -> None:
    scatter, term_axes = subplots
    large = [network for network in networks if network["hidden"] >= MIN_HIDDEN_COUNT]
    sizes = sorted({network["hidden"] for network in large})
    by_size = [[network for network in large if network["hidden"] == hidden] for hidden in sizes]
    for hidden, repeats in zip(sizes, by_size, strict=True):
        evidence, errors = ([network[name] for network in repeats] for name in ("log_evidence", "test_mse"))
        scatter.plot(evidence, errors, "o", markersize=4, label=f"M = {hidden}")
    scatter.set(title=f"{size} examples", xlabel="log evidence", ylabel="test MSE")
    scatter.legend(fontsize="x-small")
    for term in large[0]["terms"]:
        means = np.array([np.mean([network["terms"][term] for network in repeats]) for repeats in by_size])
        term_axes.plot(sizes, means - means[0], ".-", label=term.replace("_", " "))
    term_axes.set(xlabel="hidden units, M", ylabel=f"nats gained over M = {sizes[0]}")
