"""Model format 1, which stays readable: its arrays under the keys of format 2."""

import numpy as np

BAND_FEATURES = 13 * 16  # a format-1 frame layer reads this prefix of the band features

_KEYS = {
    "partial_features": "tonal_features",
    "weights_before_pruning": "dense_parameter_count",
    "classes": "levels.classes",
    "floor_db": "encoder.floor_db",
    "reference_s": "encoder.reference_s",
    "delay_steps": "encoder.dilations",
    "slow_memories_s": "encoder.step_time_constants_s",
    "posterior_variance": "levels.uncertainty.posterior_variance",
    "startup_variance": "levels.uncertainty.startup_variance",
    "startup_s": "levels.uncertainty.startup_s",
    "fast_mean": "levels.uncertainty.frame_mean",
    "fast_precision": "levels.uncertainty.frame_precision",
}
_LAYERS = {
    "fast": "encoder.frame_layer",
    "slow": "encoder.step_layer",
    **{f"context{index}": f"encoder.context_layers.{index}" for index in range(4)},
    "hidden": "levels.hidden",
    "output": "levels.output",
    "noise": "levels.uncertainty.log_variance",
}
_KEYS |= {f"{old}_{part}": f"{new}.{part}" for old, new in _LAYERS.items() for part in ("weights", "bias")}


def migrate_format_1(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays of a format-1 file as those of format 2, with the same outputs."""
    encoder_key = "time_constant_s" if "floor_db" in arrays else "frame_time_constant_s"
    keys = _KEYS | {"memory_s": f"encoder.{encoder_key}"}
    return {keys.get(key, key): array for key, array in arrays.items()} | {
        "heads": np.array(["levels"]),
        "encoder.step_delay_frames": np.array(0),
        "training_config": np.array(""),
    }
