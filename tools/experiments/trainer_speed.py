"""CPU time to reach a training error, against scikit-learn's L-BFGS on the same network and examples."""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from ..bayes.fitting import Schedule
from ..training.level_bins import untrained
from .context import ExperimentContext
from .sound_data import draw_sound_examples, load_splits


@threadpool_limits.wrap(1)
def run(context: ExperimentContext) -> dict:
    examples = draw_sound_examples(
        load_splits(context)["unseen"].training, context.select(40_000, 2000), context.rng
    )
    # scikit-learn has only linear outputs. It gets the same scaled float32 inputs, and no penalty either.
    warm_up = untrained(examples, context.rng, "none", logistic_outputs=False)
    inputs = warm_up.scaling(examples.histograms)
    warm_up.fit.error(warm_up.fit.weights)  # compiles, once for each machine

    started_s = time.process_time()
    start = untrained(examples, context.rng, "none", logistic_outputs=False)
    rtclf_trace = np.array(
        [
            (time.process_time() - started_s, regressor.fit.mean_squared_error)
            for regressor in start.training(context.select(Schedule(12, 200), Schedule(3, 100)))
        ]
    )

    rows, seed = [], int(context.rng.integers(2**32))
    for steps in context.select((100, 300, 1000), (30,)):
        peer = MLPRegressor(
            hidden_layer_sizes=(8,),
            activation="logistic",
            solver="lbfgs",
            alpha=0,
            max_iter=steps,
            tol=0,
            random_state=seed,
        )
        started_s = time.process_time()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            peer.fit(inputs, examples.targets)
        peer_s = time.process_time() - started_s
        error = np.mean((peer.predict(inputs) - examples.targets) ** 2)
        reached_s = next((seconds for seconds, rtclf_error in rtclf_trace if rtclf_error <= error), None)
        rows.append(
            {"steps": peer.n_iter_, "training_mse": error, "scikit_learn_s": peer_s, "rtclf_s": reached_s}
        )

    (axes,) = context.add_figure("trainer-speed")
    axes.semilogx(*rtclf_trace.T, ".-", label="rtclf")
    axes.semilogx(
        *([row[name] for row in rows] for name in ("scikit_learn_s", "training_mse")),
        ".-",
        label="scikit-learn",
    )
    axes.set(xlabel="CPU seconds", ylabel="training MSE")
    axes.legend()
    return {"races": rows}
