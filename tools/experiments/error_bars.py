"""A sweep between two patterns: the predictive σ grows over the half that is absent from training."""

from ..bayes.fitting import Schedule
from .context import ExperimentContext
from .statistics import compute_calibration_metrics
from .synthetic import draw_sweep, make_regressor

EXAMPLE_COUNT = 1000
HALVES = {"first_half": slice(EXAMPLE_COUNT // 2), "second_half": slice(EXAMPLE_COUNT // 2, None)}


def run(context: ExperimentContext) -> dict:
    schedule = context.select(Schedule(12, 200), Schedule(6, 80))
    inputs, targets = draw_sweep(EXAMPLE_COUNT, context.rng)
    results = {}
    subplots = context.add_figure("error-bars", 2, 2)
    subplots[3].sharey(subplots[2])
    for column, (name, end) in enumerate({"whole_sweep": 1.0, "first_half": 0.5}.items()):
        regressor = make_regressor(
            draw_sweep(EXAMPLE_COUNT, context.rng, end), context.rng, "gaussian"
        ).trained(schedule)
        outputs, sigmas = regressor.predict(inputs), regressor.error_bars(inputs)
        floor = regressor.fit.beta**-0.5
        results[f"trained_on_{name}"] = {"floor": floor} | {
            half: compute_calibration_metrics((outputs - targets)[rows], sigmas[rows])
            for half, rows in HALVES.items()
        }

        levels, widths = subplots[column::2]
        levels.plot(targets, outputs, ".", markersize=2)
        levels.plot(targets, targets, "k", linewidth=0.8)
        levels.set(title=f"trained on the {name.replace('_', ' ')}", ylabel="estimated gain")
        widths.semilogy(targets, sigmas, ".", markersize=2)
        widths.axhline(floor, color="k", linewidth=0.8)
        widths.set(xlabel="true gain of pattern 3", ylabel="σ, and its floor")
    return results
