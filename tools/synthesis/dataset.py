"""Render the categories of synthetic audio into a corpus directory."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from tqdm import tqdm

from rtclf.atomic import replacing_directory
from rtclf.chain.constants import RATE_HZ

from ..data.codecs import GSM, MEDIA_CODECS, TELEPHONE_CODECS, transcode_samples
from ..data.degradations import apply_telephone_band
from ..data.manifest import MANIFEST_NAME, write_table
from ..data.signal_ops import (
    Samples,
    choose_option,
    draw_bernoulli,
    draw_excerpt,
    draw_log_uniform,
    normalize_peak,
    seconds_to_samples,
)
from .categories import Category
from .signals import apply_fades
from .sources import Sources

GROUP_S = 60
CLIPS_PER_GROUP = 5
MIN_CLIP_S, MAX_CLIP_S = 8, 20
PEAK = 0.5
FADE_S = 0.005
# The same for every class, so that codec artefacts do not indicate the class.
CODEC_PROBABILITY = 0.2
TELEPHONE_PROBABILITY = {"generated": 0.4, "recorded": 0.8}


def write_dataset(
    sources: Sources, categories: Sequence[Category], output_directory: Path, seed: int
) -> None:
    """Write CLASS/CATEGORY-NN/*.flac and a manifest. `output_directory` appears only when it is complete."""
    groups = [
        (category, f"{category.class_name}/{category.name}-{index:02}")
        for category in categories
        for index in range(category.minutes)
    ]
    rows = []
    with replacing_directory(output_directory) as staging:
        for category, group in tqdm(groups, "synthesising", unit="min", disable=None):
            (staging / group).mkdir(parents=True)
            # Seeded by name, so that a change to one category leaves the draws of the others unchanged.
            rng = np.random.default_rng([seed, zlib.crc32(group.encode())])
            for index, (samples, kind) in enumerate(_generate_group(rng, category, sources)):
                path = f"{group}/{index}.flac"
                soundfile.write(staging / path, samples, RATE_HZ, "PCM_16")
                rows.append((path, kind))
        write_table(staging / MANIFEST_NAME, ("path", "kind"), rows)


def _generate_group(rng: Generator, category: Category, sources: Sources) -> Iterator[tuple[Samples, str]]:
    """Yield the samples and kinds of CLIPS_PER_GROUP clips that last GROUP_S in total."""
    spare_s = GROUP_S - CLIPS_PER_GROUP * MIN_CLIP_S
    for extra_s in rng.multivariate_hypergeometric([MAX_CLIP_S - MIN_CLIP_S] * CLIPS_PER_GROUP, spare_s):
        duration_s = float(MIN_CLIP_S + extra_s)
        if category.generator:
            waveform, kind = category.generator(rng, duration_s, sources), category.kind
        else:
            recording = sources.draw_recording(rng, category.class_name)
            waveform = draw_excerpt(rng, recording.samples, seconds_to_samples(duration_s)).astype(float)
            kind = recording.kind
        samples = apply_fades(waveform, FADE_S, FADE_S).astype(np.float32)
        if not category.generator or draw_bernoulli(rng, CODEC_PROBABILITY):
            is_telephone = draw_bernoulli(
                rng, TELEPHONE_PROBABILITY["generated" if category.generator else "recorded"]
            )
            samples, kind = _apply_codec(rng, samples, is_telephone), _mark_coded(kind)
        yield normalize_peak(samples, PEAK), kind


def _mark_coded(kind: str) -> str:
    """Insert "-coded" so that the prefix and any "+" suffix keep their meaning: "pop-coded+vocal"."""
    name, plus, suffix = kind.partition("+")
    return f"{name}-coded{plus}{suffix}".lstrip("-")


def _apply_codec(rng: Generator, samples: Samples, is_telephone: bool) -> Samples:
    if not is_telephone:
        return transcode_samples(normalize_peak(samples, PEAK), choose_option(rng, MEDIA_CODECS))
    if draw_bernoulli(rng, 0.6):
        samples = apply_telephone_band(samples, choose_option(rng, (2, 4, 6)))
    # The line level sets the quantisation noise. GSM is listed twice, as it distorts music the most.
    samples = normalize_peak(samples, draw_log_uniform(rng, 0.05, 0.9))
    return transcode_samples(samples, choose_option(rng, (GSM, *TELEPHONE_CODECS)))
