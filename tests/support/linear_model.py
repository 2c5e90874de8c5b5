"""A linear model as a DataError: the case in which the Bayesian formulas are exact."""


class LinearError:
    def __init__(self, design, targets):
        self.design, self.targets, self.target_count = design, targets, len(targets)

    def __call__(self, weights):
        errors = self.design @ weights - self.targets
        return errors @ errors / 2, self.design.T @ errors

    def hessian(self, weights, subsampled=False):
        return self.design.T @ self.design


def make_linear_problem(rng, true_weights, example_count=120, noise_std=0.3):
    design = rng.standard_normal((example_count, len(true_weights))) + 0.5 * rng.standard_normal(
        (example_count, 1)
    )
    return LinearError(design, design @ true_weights + noise_std * rng.standard_normal(example_count))
