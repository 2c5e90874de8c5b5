"""Validation, downmixing and resampling of audio arrays."""
