"""Accuracy, error bars, reaction and robustness of a model."""
