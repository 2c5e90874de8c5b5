"""The thesis's future work: check the Gaussian approximation against Hamiltonian Monte Carlo."""

from ..bayes.fitting import Schedule
from ..bayes.sampling import sample_weights
from .context import ExperimentContext
from .statistics import SamplingComparison
from .synthetic import draw_mixtures, make_regressor


def run(context: ExperimentContext) -> dict:
    training, test = draw_mixtures(1000, context.rng), draw_mixtures(context.select(2000, 300), context.rng)
    schedule = context.select(Schedule(12, 200), Schedule(6, 100))
    regressor = make_regressor(training, context.rng, "gaussian", hidden=4).trained(schedule)
    samples = sample_weights(
        regressor.fit,
        context.rng,
        chains=context.select(4, 2),
        draws=context.select(400, 60),
        depth=context.select(7, 5),
    )
    comparison = SamplingComparison(regressor, samples, *test)

    subplots = context.add_figure("mcmc", columns=2)
    compared = (
        ("mean output", comparison.means, "linear"),
        ("spread due to the weights", comparison.stds, "log"),
    )
    for axes, (title, values, scale) in zip(subplots, compared, strict=True):
        limits = [values["gaussian"].min(), values["gaussian"].max()]
        axes.plot(values["gaussian"].ravel(), values["sampled"].ravel(), ".", markersize=2, alpha=0.4)
        axes.plot(limits, limits, "k--", linewidth=0.8)
        axes.set(title=title, xlabel="Gaussian approximation", ylabel="sampled", xscale=scale, yscale=scale)
    return {
        "weights": regressor.network.parameter_count,
        "floor": regressor.fit.beta**-0.5,
    } | comparison.results
