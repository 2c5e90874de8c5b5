"""The time of each stage of the chain, beside the time that its multiply-adds would need in float32."""

from collections.abc import Iterator
from functools import partial

from numba import types

from rtclf.chain.band_features import compute_band_features
from rtclf.chain.constants import BAND_FEATURES, FRAME_S, FRAME_SAMPLES, MAX_WIDTH, RATE_HZ, STEP_FRAMES
from rtclf.chain.encoder import run_steps, update_frame_histograms
from rtclf.chain.filterbank import compute_spectra, measure_level
from rtclf.chain.heads import run_activity_head, run_level_head, run_tag_head
from rtclf.chain.layout import TILE_FRAMES, as_feature_state, as_params, as_state
from rtclf.chain.level_histogram import encode_level_bins
from rtclf.chain.linear import RELU, apply_linear
from rtclf.chain.tonal_features import compute_tonal_features
from rtclf.classifier import Classifier
from rtclf.jit.compiler import compile_entry, keep_compact, kernel
from rtclf.jit.memory import Pointer, allocate_aligned, offset_pointer, to_pointer
from rtclf.jit.simd import LANES, make_vector_load, multiply_add, store
from rtclf.model.cost import count_multiply_adds_per_frame

from ..data.signal_ops import Samples
from .context import BenchmarkContext
from .timing import Job, Row, measure_min_seconds

# The keys of the cost sheet. A Classifier does not run band_shares.
STAGES = ("spectrum", "band_features", "partials", "fast_bins", "slow_bins", "network", "activity", "tags")
SPECTRUM, BANDS, TONAL, FRAME_LAYER, STEP_LAYERS, LEVELS, ACTIVITY, TAGS, PEAK, CHAIN = range(10)
TILE_COUNT = 400
PEAK_LANES = 12 * LANES  # enough independent sums to keep every multiplier busy
PEAK_ROUNDS = 1024

_BUFFER_SIZE = TILE_FRAMES * 2 * MAX_WIDTH
_load_8_vectors, _load_4_vectors = make_vector_load(8 * LANES), make_vector_load(4 * LANES)
_SIGNATURE = types.void(types.uintp, types.uintp, types.float32[::1], types.float32[::1], types.intp)


@kernel
def _run_stage(packed: Pointer, memory: Pointer, samples: Pointer, buffers: Pointer, stage: int) -> None:
    """Run one stage on one tile. `buffers` holds what the stages before it have left there."""
    keep_compact()
    params, state = as_params(packed), as_state(memory)
    features, activations, histograms = buffers, buffers + _BUFFER_SIZE, buffers + 2 * _BUFFER_SIZE
    power, out, stride = (
        buffers + 3 * _BUFFER_SIZE,
        buffers + 4 * _BUFFER_SIZE,
        params.frame_channels + params.activity_channels,
    )
    for frame in range(TILE_FRAMES if stage <= TONAL else 0):
        if stage == SPECTRUM:
            measure_level(state, samples + frame * FRAME_SAMPLES)
            compute_spectra(state, samples + frame * FRAME_SAMPLES, power)
        elif stage == BANDS and params.step_channels:
            compute_band_features(as_feature_state(state.buffers), out, features + frame * BAND_FEATURES)
        elif stage == BANDS:
            encode_level_bins(params, state, samples, activations + frame * stride)
        elif frame % STEP_FRAMES == 0:
            compute_tonal_features(as_feature_state(state.buffers), out)
    if stage == FRAME_LAYER:
        if params.step_channels:
            apply_linear(params.frame_layer, features, BAND_FEATURES, TILE_FRAMES, activations, stride, RELU)
        update_frame_histograms(params, state, activations, stride, TILE_FRAMES, histograms)
    elif stage == STEP_LAYERS:
        run_steps(params, state, activations, stride, TILE_FRAMES)
    elif stage == LEVELS:
        run_level_head(params, state, histograms, TILE_FRAMES, out, params.row.size)
    elif stage == ACTIVITY:
        run_activity_head(params, state, activations, TILE_FRAMES, out, params.row.size)
    elif stage == TAGS:
        run_tag_head(params, state, histograms, TILE_FRAMES, out, params.row.size)
    elif stage == PEAK:
        first, second = _load_8_vectors(samples, 0), _load_4_vectors(samples, 8 * LANES)
        for _ in range(PEAK_ROUNDS):
            first, second = multiply_add(first, 0.75, 1.0), multiply_add(second, 0.75, 1.0)
        store(out, 0, first)
        store(out, 8 * LANES, second)


def _repeat_stage(
    params_address: int, state_address: int, samples: Samples, buffers: Samples, stage: int
) -> None:
    packed, memory = to_pointer(params_address), to_pointer(state_address)
    for _ in range(TILE_COUNT):
        _run_stage(packed, memory, offset_pointer(samples, 0), offset_pointer(buffers, 0), stage)


def measure_stages(context: BenchmarkContext) -> Iterator[Row]:
    """Yield the time a frame of each stage, on the state that real audio has left."""
    classifier, frame_count = Classifier(RATE_HZ, model=context.model), TILE_COUNT * TILE_FRAMES
    samples, stream = context.make_audio(frame_count * FRAME_S), classifier.stream
    counts = count_multiply_adds_per_frame(classifier.model)
    timed = [stage for stage, name in enumerate(STAGES) if name in counts]
    arguments = stream.params_address, stream.state_address, abs(samples), allocate_aligned(5 * _BUFFER_SIZE)
    jobs: dict[int, Job] = {CHAIN: partial(classifier.process, samples)}
    jobs |= {
        stage: partial(compile_entry(_repeat_stage, _SIGNATURE), *arguments, stage)
        for stage in (*timed, PEAK)
    }
    min_s = measure_min_seconds(jobs, context.select_size(40, 5))
    peak_per_ns = TILE_COUNT * PEAK_ROUNDS * PEAK_LANES / min_s[PEAK] / 1e9
    frame_ns = {stage: 1e9 * seconds / frame_count for stage, seconds in min_s.items()}

    def make_row(name: str, time_ns: float, count: float) -> Row:
        note = f"{count:.0f} multiply-adds need {count / peak_per_ns:.0f} ns in float32" if count else ""
        return Row(name, time_ns, "ns a frame", note=note)

    for stage in timed:
        yield make_row(f"stage: {STAGES[stage].replace('_', ' ')}", frame_ns[stage], counts[STAGES[stage]])
    remainder_ns = frame_ns[CHAIN] - sum(frame_ns[stage] for stage in timed)
    yield make_row("stage: the rest, such as validation and scenes", remainder_ns, 0)
    yield make_row("the whole chain", frame_ns[CHAIN], sum(counts[STAGES[stage]] for stage in timed))
    yield Row("this processor's limit", peak_per_ns, "float32 multiply-adds a ns")
