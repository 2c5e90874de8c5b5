"""Statistics that several experiments report. Their keys are part of results.json."""

from collections.abc import Sequence

import numpy as np

from ..bayes.regressor import Regressor
from ..bayes.sampling import WeightSamples, compute_split_r_hat
from ..metrics import compute_coverage, compute_rms


def compute_calibration_metrics(errors: np.ndarray, sigmas: np.ndarray) -> dict[str, float | None]:
    """Calibrated `sigmas` cover 68 % and 95 % of Gaussian `errors`. The log loss is in nats."""
    return {
        "rms_error": compute_rms(errors),
        "rms_bar": compute_rms(sigmas),
        "within_1_sigma": compute_coverage(errors, sigmas, 1.0),
        "within_2_sigma": compute_coverage(errors, sigmas, 2.0),
        "log_loss": float(np.mean((errors / sigmas) ** 2 / 2 + np.log(np.sqrt(2 * np.pi) * sigmas))),
    }


class SamplingComparison:
    """The predictive mean and epistemic standard deviation of the Gaussian approximation and of sampling."""

    def __init__(
        self, regressor: Regressor, samples: WeightSamples, inputs: np.ndarray, targets: np.ndarray
    ) -> None:
        outputs = samples.predict(regressor, inputs)
        self.means = {"gaussian": regressor.predict(inputs), "sampled": outputs.mean(axis=(0, 1))}
        self.stds = {
            "gaussian": np.sqrt(regressor.compute_weight_variance(inputs)),
            "sampled": outputs.std(axis=(0, 1)),
        }
        self.results: dict = {
            method: {"rms_spread": compute_rms(std)}
            | compute_calibration_metrics(
                self.means[method] - targets, np.sqrt(1 / regressor.fit.beta + std**2)
            )
            for method, std in self.stds.items()
        }
        self.results |= {
            "rms_difference_of_means": compute_rms(self.means["sampled"] - self.means["gaussian"]),
            "median_spread_ratio": np.median(self.stds["sampled"] / self.stds["gaussian"]),
            "acceptance": samples.acceptance,
            "divergences": samples.divergences,
            "r_hat_median_and_95th_percentile": np.percentile(compute_split_r_hat(outputs), [50, 95]),
        }


def summarise_rows(rows: Sequence[dict[str, float]]) -> dict[str, dict[str, float]]:
    """Return each metric's median, minimum and maximum, over the rows that have it."""
    summary = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row[name] for row in rows if name in row]
        summary[name] = {"median": float(np.median(values)), "least": min(values), "greatest": max(values)}
    return summary
