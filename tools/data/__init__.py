"""The data layer that training, evaluation and synthesis share."""
