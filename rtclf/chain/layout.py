"""The records that kernels see: read-only parameters for each model, and a state block for each stream.

Records hold only int32 and float32, and offsets in place of pointers, so they are the same on every CPU.
Scratch arrays are on the stack of the kernel that needs them.
"""

from typing import Any

import numpy as np

from ..jit.memory import ALIGNMENT_BYTES, define_offset, make_record_view
from ..jit.target import TARGET
from .constants import (
    BANDS,
    FRAME_BLOCKS,
    FRAME_SAMPLES,
    MAX_CONTEXT_LAYERS,
    MAX_RECURRENT_LAYERS,
    STEP_FRAMES,
    STEP_HISTOGRAMS,
    TAPS,
    TONAL_BLOCKS,
)
from .scenes import SCENE_TRACKER

# A tile is the frames that are buffered within one call, so that they share each pass over the weights.
TILE_FRAMES = TARGET.tile_frames
TILE_STEPS = -(-TILE_FRAMES // STEP_FRAMES)
RING_FRAMES = TONAL_BLOCKS // FRAME_BLOCKS
SPECTRUM_SIZE = 2 * BANDS  # one block: the real parts, then the imaginary parts
FRAME_SPECTRA_SIZE = FRAME_BLOCKS * SPECTRUM_SIZE

DENSE, TRANSPOSED, BLOCK_SPARSE = range(3)  # values of LAYER.storage

Fields = list[tuple[Any, ...]]


def _define_fields(dtype: Any, *names: str) -> Fields:
    return [(name, dtype) for name in names]


def _define_arrays(**lengths: int) -> Fields:
    return [(name, "f4", (length,)) for name, length in lengths.items()]


def _pad_to_alignment(name: str, fields: Fields) -> Fields:
    """Append a field that fills the last cache line, so that the vectors after it are aligned."""
    return [*fields, (name, "u1", (ALIGNMENT_BYTES - np.dtype(fields).itemsize % ALIGNMENT_BYTES,))]


# One layer. `apply_linear` documents the arrays.
LAYER = np.dtype(
    _define_fields("i4", "storage", "in_features", "out_features")
    + _define_fields(define_offset("f4"), "bias", "weights", "weight_scale", "input_gain")
    + [("blocks", define_offset("i1")), ("block_indices", define_offset("u1"))]
    + [("block_counts", define_offset("i2"))]
)

# A row of estimates: its size, the first column of each field, and the index of each standard class.
ROW_LAYOUT = np.dtype(
    _define_fields("i4", "size", "class_count", "tag_count", "score_count")
    + _define_fields("i4", "level_dbfs", "scene", "relative_db", "sigma_db", "share")
    + _define_fields("i4", "speech_probability", "tag_probability")
    + _define_fields(
        "i4", "is_level_histogram", "has_mixed_scenes", "speech_class", "music_class", "noise_class"
    )
)

# The header of a packed model; its arrays follow. A width of 0 means that the model lacks that part.
PARAMS = np.dtype(
    _pad_to_alignment(
        "padding",
        [
            ("row", ROW_LAYOUT),
            *_define_fields("i4", "frame_channels", "step_channels", "hidden_channels", "activity_channels"),
            *_define_fields("i4", "context_layer_count", "recurrent_layer_count", "step_delay_frames"),
            ("dilations", "i4", (MAX_CONTEXT_LAYERS,)),
            *_define_arrays(step_decays=STEP_HISTOGRAMS),
            *_define_fields("f4", "frame_decay", "reference_decay", "level_floor_db"),
            *_define_fields("f4", "startup_variance", "startup_decay"),
            *_define_fields(LAYER, "frame_layer", "step_layer"),
            ("context_layers", LAYER, (MAX_CONTEXT_LAYERS,)),
            # The layers that read both rates are split, so that the step-rate term is computed once a step.
            *_define_fields(LAYER, "hidden_frame_term", "hidden_step_term", "level_output", "log_variance"),
            *_define_fields(define_offset("f4"), "posterior_variance", "frame_mean", "frame_precision"),
            *_define_fields(LAYER, "activity_frame_term", "activity_step_term", "activity_output"),
            ("recurrent_layers", LAYER, (MAX_RECURRENT_LAYERS,)),
            *_define_fields(LAYER, "band_context", "band_hidden", "band_output", "tag_output"),
            # The state's size in floats, and the offset of each buffer that follows its records.
            *_define_fields("i4", "state_size", "frame_histogram", "pooled_frames", "recurrent_states"),
            ("context_histories", "i4", (MAX_CONTEXT_LAYERS,)),
            # Rows of (pooled frame activations, tonal features, step activations). Row 0 outlasts the tile.
            *_define_fields("i4", "step_inputs", "step_input_size"),
            # Rows of (step activations, step histograms, three columns below). Row 0 outlasts the tile.
            *_define_fields("i4", "step_outputs", "step_output_size"),
            *_define_fields("i4", "hidden_column", "activity_column", "tag_column"),
        ],
    )
)

# What a stream keeps through the state reset that follows a long silence.
_PERSISTENT = _pad_to_alignment(
    "persistent_padding",
    _define_arrays(pending_samples=FRAME_SAMPLES, taps=TAPS)
    + _define_fields("i4", "pending_count", "frames_until_reset")
    + _define_fields("f4", "last_sample", "dc_offset", "dc_normalizer", "quiet_dbfs", "within_db"),
)
# An EMA's normalizer is the sum of its weights so far; dividing by it removes the initial bias.
_RESETTABLE = _pad_to_alignment(
    "resettable_padding",
    [
        ("scene_tracker", SCENE_TRACKER),
        ("context_positions", "i4", (MAX_CONTEXT_LAYERS,)),
        ("tile_phase", "i4"),  # the number of the tile's first frame, modulo STEP_FRAMES
        *_define_arrays(step_normalizers=STEP_HISTOGRAMS),
        *_define_fields(
            "f4", "frame_normalizer", "startup_progress", "reference_power", "reference_normalizer"
        ),
    ],
)
STATE = np.dtype(_PERSISTENT + _RESETTABLE + _define_arrays(buffers=0))

# The first buffer of a learned encoder's state.
FEATURE_STATE = np.dtype(
    _pad_to_alignment(
        "padding",
        _define_arrays(
            spectra=RING_FRAMES * FRAME_SPECTRA_SIZE,
            levels=RING_FRAMES * BANDS,
            powers=RING_FRAMES * BANDS,
            last_block_power=BANDS,
            last_half_power=BANDS,
            mean_level=BANDS,
            smoothed_level=BANDS,
            noise_floor=BANDS,
            peak_level=BANDS,
            coherences=2 * SPECTRUM_SIZE,
            peak_patterns=3 * TONAL_BLOCKS * BANDS,
            pattern_rms=3 * BANDS,
        )
        + _define_fields("i4", "ring_slot")  # the current frame's number, modulo RING_FRAMES
        + _define_fields("f4", "power_floor", "mean_normalizer"),
    )
)

# In floats.
PERSISTENT_SIZE = np.dtype(_PERSISTENT).itemsize // 4
STATE_HEADER_SIZE = STATE.itemsize // 4
FEATURE_STATE_SIZE = FEATURE_STATE.itemsize // 4

as_params, as_state, as_feature_state, as_row_layout = map(
    make_record_view, (PARAMS, STATE, FEATURE_STATE, ROW_LAYOUT)
)
