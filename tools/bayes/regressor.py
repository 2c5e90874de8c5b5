"""A network with its input standardisation and its fit: the entry point of the package."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .data_error import MlpDataError
from .fitting import Fit, Schedule, iterate_cycles
from .network import Mlp
from .priors import make_prior
from .scaling import Standardizer


@dataclass(frozen=True, eq=False)
class Regressor:
    """A Bayesian MLP. Methods take raw `inputs` of shape (n, inputs), and return arrays of (n, outputs)."""

    network: Mlp
    scaling: Standardizer
    fit: Fit

    @classmethod
    def untrained(
        cls,
        inputs: np.ndarray,
        targets: np.ndarray,
        rng: np.random.Generator,
        *,
        prior: str,
        hidden: int = 8,
        logistic_outputs: bool = True,
        min_std: float | np.ndarray = 1e-6,
    ) -> "Regressor":
        """Return a regressor with random weights, bound to its training examples.

        Args:
            inputs: Shape (examples, inputs).
            targets: Shape (examples, outputs); in [0, 1] with `logistic_outputs`.
            rng: Draws the initial weights.
            prior: One of PRIORS.
            hidden: The number of hidden units.
            logistic_outputs: Whether the output units are logistic or linear.
            min_std: Lower bound on the standard deviation by which each input is divided.
        """
        if inputs.ndim != 2 or targets.ndim != 2 or not len(inputs):
            raise ValueError(
                f"inputs and targets must be 2-D and not empty, got {inputs.shape} and {targets.shape}"
            )
        network = Mlp(inputs.shape[1], hidden, targets.shape[1], logistic_outputs)
        scaling = Standardizer.from_inputs(inputs, min_std)
        error = MlpDataError(network, scaling(inputs), targets)
        return cls(
            network, scaling, Fit(error, network.draw_initial_weights(rng), make_prior(prior, network))
        )

    def training(self, schedule: Schedule, strength: float = 1.0) -> Iterator["Regressor"]:
        """Continue training, and yield the state after each cycle. `strength` multiplies a Laplace α."""
        return (replace(self, fit=fit) for fit in iterate_cycles(self.fit, schedule, strength))

    def trained(self, schedule: Schedule, strength: float = 1.0) -> "Regressor":
        """Return the last state that `training` yields."""
        return deque(self.training(schedule, strength), maxlen=1).pop()

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs at the most probable weights."""
        return self.network.predict(self.fit.weights, self.scaling(inputs))

    def compute_mse(self, inputs: np.ndarray, targets: np.ndarray) -> float:
        return float(np.mean((self.predict(inputs) - targets) ** 2))

    def compute_weight_variance(self, inputs: np.ndarray) -> np.ndarray:
        """Return the epistemic variance gᵀA⁻¹g."""
        return self.fit.posterior.compute_weight_variance(self.network, self.scaling(inputs))

    def error_bars(self, inputs: np.ndarray) -> np.ndarray:
        """Return the predictive standard deviation σ = √(1/β + gᵀA⁻¹g), from the full posterior."""
        return np.sqrt(1 / self.fit.beta + self.compute_weight_variance(inputs))

    def evidence_terms(self) -> dict[str, float]:
        """Return the terms of the log evidence for this network size, in nats."""
        return self.fit.posterior.compute_model_evidence_terms(self.network.hidden_count)

    @property
    def log_evidence(self) -> float:
        return sum(self.evidence_terms().values())
