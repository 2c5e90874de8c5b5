"""A multilayer perceptron with one logistic hidden layer, as a function of one flat weight vector."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit


@dataclass(frozen=True)
class Mlp:
    """Layer sizes. Weights are stored by unit, hidden units first, each bias after its unit's weights."""

    input_count: int
    hidden_count: int
    output_count: int
    logistic_outputs: bool = True

    def __post_init__(self) -> None:
        if min(self.input_count, self.hidden_count, self.output_count) < 1:
            raise ValueError(f"every layer size must be at least 1, got {self}")

    @property
    def first_layer_size(self) -> int:
        return self.hidden_count * (self.input_count + 1)

    @property
    def parameter_count(self) -> int:
        return self.first_layer_size + self.output_count * (self.hidden_count + 1)

    def split_layers(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return views of a per-weight vector, shaped (hidden, inputs + 1) and (outputs, hidden + 1)."""
        first, second = weights[: self.first_layer_size], weights[self.first_layer_size :]
        return first.reshape(self.hidden_count, -1), second.reshape(self.output_count, -1)

    def draw_initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Draw N(0, 1/n) for a unit with n weights, so that standardised inputs saturate no unit."""
        weights = rng.standard_normal(self.parameter_count)
        for layer in self.split_layers(weights):
            layer /= np.sqrt(layer.shape[1])
        return weights

    def forward(self, weights: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the hidden activations (n, hidden) and the outputs (n, outputs) for `inputs` (n, inputs)."""
        first, second = self.split_layers(weights)
        hidden = expit(inputs @ first[:, :-1].T + first[:, -1])
        pre_activation = hidden @ second[:, :-1].T + second[:, -1]
        return hidden, expit(pre_activation) if self.logistic_outputs else pre_activation

    def predict(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self.forward(weights, inputs)[1]

    def compute_jacobian_factors(
        self, weights: np.ndarray, inputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ∂y/∂(hidden pre-activation), (n, outputs, hidden), and ∂y/∂(second layer's weights).

        The first layer's Jacobian is the former times each input, and is cheaper to use in that form.
        """
        hidden, outputs = self.forward(weights, inputs)
        derivative = outputs * (1 - outputs) if self.logistic_outputs else np.ones_like(outputs)
        hidden_jacobian = (
            derivative[:, :, None] * self.split_layers(weights)[1][:, :-1] * (hidden * (1 - hidden))[:, None]
        )
        diagonal_derivative = derivative[:, :, None] * np.eye(self.output_count)
        second_jacobian = diagonal_derivative[..., None] * append_ones(hidden)[:, None, None]
        return hidden_jacobian, second_jacobian.reshape(len(inputs), self.output_count, -1)

    def compute_jacobian(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Return g = ∂y/∂w, shaped (n, outputs, parameters)."""
        hidden_jacobian, second_jacobian = self.compute_jacobian_factors(weights, inputs)
        first_jacobian = hidden_jacobian[..., None] * append_ones(inputs)[:, None, None]
        return np.concatenate(
            [first_jacobian.reshape(len(inputs), self.output_count, -1), second_jacobian], axis=2
        )

    def remove_dead_units(self, weights: np.ndarray) -> tuple["Mlp", np.ndarray]:
        """Return an equivalent network and weights without hidden units that lack inputs or outputs."""
        first, second = self.split_layers(weights.copy())
        is_constant = ~first[:, :-1].any(axis=1)
        second[:, -1] += second[:, :-1][:, is_constant] @ expit(first[is_constant, -1])
        is_kept = ~is_constant & second[:, :-1].any(axis=0)
        network = Mlp(self.input_count, int(is_kept.sum()), self.output_count, self.logistic_outputs)
        return network, np.concatenate([first[is_kept].ravel(), second[:, np.append(is_kept, True)].ravel()])


def append_ones(values: np.ndarray) -> np.ndarray:
    """Append the constant column that a bias multiplies."""
    return np.column_stack([values, np.ones(len(values), values.dtype)])
