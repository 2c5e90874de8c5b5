"""The Lorenz system, whose known invariants test the oscillator model."""

import numpy as np
from numba import njit

STEP = 0.1  # time units between samples
_SUBSTEPS = 20
_TRANSIENT_SAMPLES = 1000


def simulate_orbit(samples: int, rng: np.random.Generator) -> np.ndarray:
    """Return (x, y, z) on the attractor, shaped (samples, 3), every STEP from a random start."""
    return _integrate_rk4(rng.normal(1, 1, 3), _TRANSIENT_SAMPLES + samples)[_TRANSIENT_SAMPLES:]


def observe(samples: int, snr_db: float, rng: np.random.Generator) -> np.ndarray:
    """Return `samples` values of x, in white Gaussian noise at `snr_db`."""
    clean = simulate_orbit(samples, rng)[:, 0]
    return clean + rng.normal(0, clean.std() * 10 ** (-snr_db / 20), samples)


def compute_step_jacobians(states: np.ndarray) -> np.ndarray:
    """Return the Jacobian (n, 3, 3) of one STEP from each of `states` (n, 3), by complex-step derivatives."""
    epsilon = 1e-30
    perturbed = (states[:, None, :] + 1j * epsilon * np.eye(3)).reshape(-1, 3)
    stepped = np.array([_integrate_rk4(start, 1)[0] for start in perturbed])
    return stepped.imag.reshape(-1, 3, 3).transpose(0, 2, 1) / epsilon


@njit(cache=True)
def _compute_velocity(x: float, y: float, z: float) -> tuple[float, float, float]:
    return 10 * (y - x), 28 * x - y - x * z, x * y - 8 / 3 * z


@njit(cache=True)
def _integrate_rk4(start: np.ndarray, samples: int) -> np.ndarray:
    """Fourth-order Runge–Kutta."""
    states = np.empty((samples, 3), start.dtype)
    x, y, z = start
    h = STEP / _SUBSTEPS
    for sample in range(samples):
        for _ in range(_SUBSTEPS):
            a = _compute_velocity(x, y, z)
            b = _compute_velocity(x + h / 2 * a[0], y + h / 2 * a[1], z + h / 2 * a[2])
            c = _compute_velocity(x + h / 2 * b[0], y + h / 2 * b[1], z + h / 2 * b[2])
            d = _compute_velocity(x + h * c[0], y + h * c[1], z + h * c[2])
            x += h / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
            y += h / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
            z += h / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2])
        states[sample, 0], states[sample, 1], states[sample, 2] = x, y, z
    return states
