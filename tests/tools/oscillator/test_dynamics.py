import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

from rtclf_tools.oscillator import (
    BayesianNetwork,
    Embedding,
    FreeRunError,
    choose_embedding,
    dimension_by_neighbours,
    fit_oscillator,
    grid,
    kaplan_yorke_dimension,
    lag_by_correlation,
    lag_by_information,
    lorenz,
    lyapunov_exponents,
)


def iterate_henon_map(count):
    x = [0.1, 0.1]
    for _ in range(count + 100):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x[-count:])


def test_pairs_are_the_delayed_samples_and_the_next_one():
    inputs, targets = Embedding(3, 2).pairs(np.arange(50.0))
    assert inputs.tolist() == [[n, n - 2, n - 4] for n in range(4, 49)]
    assert targets.tolist() == list(range(5, 50))


def test_lags_of_a_sine_match_the_closed_forms():
    sine = np.sin(2 * np.pi * np.arange(20_000) / 40.3)
    assert lag_by_correlation(sine) == np.ceil(40.3 * np.arccos(1 / np.e) / (2 * np.pi))
    noisy = np.random.default_rng(0).normal(sine, 0.2)
    assert lag_by_information(noisy) == pytest.approx(40.3 / 4, abs=1)


def test_known_systems_get_their_known_embeddings():
    assert dimension_by_neighbours(iterate_henon_map(2000), 1) == 2
    assert choose_embedding(lorenz.observe(3000, 40, np.random.default_rng(0))) == Embedding(3, 2)


def test_lorenz_orbit_follows_the_equations():
    def compute_velocity(_, state):
        x, y, z = state
        return 10 * (y - x), 28 * x - y - x * z, x * y - 8 / 3 * z

    states = lorenz.simulate_orbit(11, np.random.default_rng(0))
    solved = solve_ivp(
        compute_velocity, (0, 1), states[0], t_eval=np.linspace(0, 1, 11), rtol=1e-10, atol=1e-10
    )
    np.testing.assert_allclose(states, solved.y.T, atol=1e-3)


def test_estimator_finds_the_exponents_of_the_true_equations():
    jacobians = lorenz.compute_step_jacobians(lorenz.simulate_orbit(10_000, np.random.default_rng(0)))
    exponents = lyapunov_exponents(jacobians, 3) / lorenz.STEP
    np.testing.assert_allclose(exponents, [0.906, 0, -14.572], atol=0.02)
    assert exponents.sum() == pytest.approx(-41 / 3, abs=1e-3)


def test_exponents_of_a_linear_delay_line_are_the_logarithms_of_its_poles():
    poles = [0.9, -0.5, 0.2]
    first_rows = np.tile(-np.poly(poles)[1:], (500, 1, 1))
    np.testing.assert_allclose(lyapunov_exponents(first_rows, 3), np.log(np.abs(poles)), atol=1e-9)


@pytest.mark.parametrize(
    ("exponents", "dimension"),
    [([0.906, 0, -14.575], 2.062), ([-6.32, 2.8, -0.27], 2.4), ([1, -4], 1.25), ([-1, -2], 0), ([2, -1], 2)],
)
def test_kaplan_yorke_dimension(exponents, dimension):
    assert kaplan_yorke_dimension(exponents) == pytest.approx(dimension, abs=1e-3)


def test_compiled_free_run_equals_feeding_predictions_back():
    signal = 5 + lorenz.observe(3000, 40, np.random.default_rng(0))
    oscillator = fit_oscillator(signal)
    peak = np.abs(signal - signal.mean()).max()
    delay_line = list((signal[:5] - signal.mean()) / peak)
    for _ in range(40):
        delay_line.append(oscillator.network.predict([[delay_line[-1], delay_line[-3], delay_line[-5]]])[0])
    np.testing.assert_allclose(oscillator.run(40), signal.mean() + peak * np.array(delay_line[5:]), atol=1e-6)


def test_model_of_the_henon_map_has_its_exponents():
    oscillator = fit_oscillator(iterate_henon_map(2000), Embedding(2, 1), BayesianNetwork(grid(2, 10)))
    expanding, contracting = oscillator.lyapunov_exponents()
    assert expanding == pytest.approx(0.419, abs=0.02)
    # No sample lies off the attractor, so the derivative across it is only loosely determined.
    assert contracting == pytest.approx(-1.623, abs=0.3)


def test_denoising_recovers_the_lorenz_signal_and_its_invariants():
    rng = np.random.default_rng(7)
    clean = lorenz.simulate_orbit(3000, rng)[:, 0]
    noisy = rng.normal(clean, clean.std() / 100)
    oscillator = fit_oscillator(noisy, Embedding(3, 1), BayesianNetwork(grid(3, 6)), denoising_rounds=4)
    denoised = oscillator.mean + oscillator.peak * oscillator.signal
    assert np.std(denoised - clean) < 0.85 * np.std(noisy - clean)
    exponents = oscillator.lyapunov_exponents() / lorenz.STEP
    assert exponents[0] == pytest.approx(0.906, rel=0.1)
    assert exponents[1] == pytest.approx(0, abs=0.1)
    assert kaplan_yorke_dimension(exponents) == pytest.approx(2.06, abs=0.1)


def test_decaying_run_raises_even_if_short():
    ringing_noise = lfilter([1], [1, -1.2, 0.7], np.random.default_rng(0).standard_normal(2000))
    with pytest.raises(FreeRunError, match="decays"):
        fit_oscillator(ringing_noise, Embedding(2, 1)).run(3)


def test_diverging_run_raises():
    oscillator = fit_oscillator(iterate_henon_map(500), Embedding(2, 1))
    oscillator.network.weights_ *= 3
    with pytest.raises(FreeRunError, match="leaves the data's range"):
        oscillator.run(100)


@pytest.mark.parametrize(
    ("signal", "cause"),
    [
        (np.zeros(500), "silent"),
        (np.arange(40), "at least 43 samples"),
        (np.eye(50), "1-D"),
        ([np.inf] * 99, "NaN"),
    ],
)
def test_invalid_signals_raise(signal, cause):
    with pytest.raises(ValueError, match=cause):
        fit_oscillator(signal, Embedding(3, 5))
