"""Bayesian RBF networks and the oscillator model. docs/research/oscillator.md is the manual.

Data flow: embedding → basis → networks → model → invariants, and a sound segment → resynthesis.
"""

from .basis import Basis, cover, grid
from .embedding import (
    Embedding,
    choose_embedding,
    dimension_by_neighbours,
    lag_by_correlation,
    lag_by_information,
)
from .invariants import kaplan_yorke_dimension, lyapunov_exponents
from .model import FreeRunError, Oscillator, fit_oscillator
from .networks import (
    BayesianNetwork,
    CrossValidatedNetwork,
    GeneralisedNetwork,
    RegularisedNetwork,
    RelevanceVectorMachine,
)
from .resynthesis import Resynthesis, measure_voicing, resynthesize

__all__ = [
    "Basis",
    "BayesianNetwork",
    "CrossValidatedNetwork",
    "Embedding",
    "FreeRunError",
    "GeneralisedNetwork",
    "Oscillator",
    "RegularisedNetwork",
    "RelevanceVectorMachine",
    "Resynthesis",
    "choose_embedding",
    "cover",
    "dimension_by_neighbours",
    "fit_oscillator",
    "grid",
    "kaplan_yorke_dimension",
    "lag_by_correlation",
    "lag_by_information",
    "lyapunov_exponents",
    "measure_voicing",
    "resynthesize",
]
