"""Priors as groups of indices into the weight vector, each group with its own α."""

from dataclasses import dataclass

import numpy as np

from .network import Mlp

PRIORS = ("laplace", "gaussian", "groups", "ard", "none")
GAUSSIAN_PRIORS = ("gaussian", "groups", "ard")

# Weak, so that the network fits the data before it is regularised.
INITIAL_ALPHA = 0.01
MIN_ALPHA, MAX_ALPHA = 1e-6, 1e6
UNGROUPED = -1


@dataclass(frozen=True, eq=False)
class Prior:
    """exp(−½α·w²) on each weight, or if `sparse` Laplace's exp(−α·|w|). Ungrouped weights have none."""

    names: tuple[str, ...]
    group_indices: np.ndarray  # for each weight, an index into names or UNGROUPED
    alpha: np.ndarray
    sparse: bool = False

    @property
    def is_gaussian(self) -> bool:
        return bool(self.names) and not self.sparse

    def sum_by_group(self, values: np.ndarray) -> np.ndarray:
        is_grouped = self.group_indices != UNGROUPED
        return np.bincount(self.group_indices[is_grouped], values[is_grouped], len(self.names))

    @property
    def group_sizes(self) -> np.ndarray:
        return self.sum_by_group(np.ones(len(self.group_indices)))

    @property
    def alpha_per_weight(self) -> np.ndarray:
        return np.append(self.alpha, 0.0)[self.group_indices]

    @property
    def precisions(self) -> np.ndarray:
        """1/variance for each weight: α²/2 under a Laplace prior, and MIN_ALPHA for an ungrouped weight."""
        return np.maximum(self.alpha_per_weight**2 / 2 if self.sparse else self.alpha_per_weight, MIN_ALPHA)

    def compute_energy(self, weights: np.ndarray) -> np.ndarray:
        """Return E_c for each group: Σ|w| or ½Σw²."""
        return self.sum_by_group(np.abs(weights) if self.sparse else weights**2 / 2)


def make_prior(kind: str, network: Mlp) -> Prior:
    """Return the prior named `kind`, one of PRIORS, at INITIAL_ALPHA."""
    group_indices = np.full(network.parameter_count, UNGROUPED)
    first, second = network.split_layers(group_indices)
    groups: dict[str, np.ndarray]
    other_groups = {
        "hidden biases": first[:, -1],
        "output weights": second[:, :-1],
        "output biases": second[:, -1],
    }
    match kind:
        case "none":
            groups = {}
        case "gaussian":
            groups = {"all weights": group_indices}
        case "groups":
            groups = {"input weights": first[:, :-1], **other_groups}
        case "ard":
            groups = {
                f"input {index}": first[:, index] for index in range(network.input_count)
            } | other_groups
        case "laplace":
            # With an α for each layer, the first would shrink and the second grow instead of being pruned.
            first[:, :-1] = second[:, :-1] = 0
            return Prior(("weights",), group_indices, np.array([INITIAL_ALPHA]), sparse=True)
        case _:
            raise ValueError(f"unknown prior {kind!r}: choose from {', '.join(PRIORS)}")
    for index, members in enumerate(groups.values()):
        members[...] = index
    return Prior(tuple(groups), group_indices, np.full(len(groups), INITIAL_ALPHA))
