"""Play notes on General MIDI soundfonts, through FluidSynth."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray

from rtclf.chain.constants import RATE_HZ

from ..data.signal_ops import choose_option, db_to_amplitude, normalize_rms
from .expression import CONTROL_FRAME_S, generate_expression, seconds_to_frames
from .score import Note
from .signals import Waveform, fix_length

SOUNDFONT_DIRECTORY = Path("/usr/share/sounds/sf2")
FLUID, MUSESCORE, TIM = "FluidR3_GM.sf2", "MuseScore_General_Full.sf2", "TimGM6mb.sf2"
DEBIAN_PACKAGES = {
    FLUID: "fluid-soundfont-gm",
    MUSESCORE: "musescore-general-soundfont-lossless",
    TIM: "timgm6mb-soundfont",
}
RENDER_RATE_HZ = 32_000  # FluidSynth does not filter its samples before transposing, so 16 kHz would alias
BLOCK_SAMPLES = 64  # FluidSynth acts on events between its blocks
CHANNEL_COUNT = 8
ALL_CHANNELS = -1
DRUM_BANK = 128
BEND_SEMITONES = 12
EXPRESSION = 11
BEND_RANGE_CONTROLS = ((101, 0), (100, 0), (6, BEND_SEMITONES))

Event = tuple[float, Callable[..., object], tuple[int, ...]]  # time in seconds, method, arguments


class Sampler:
    """Plays each part on one of the soundfonts, drawn at random. Repeating a name raises its probability."""

    def __init__(self, *soundfonts: str) -> None:
        for name in soundfonts:
            package = DEBIAN_PACKAGES[name]
            if not (SOUNDFONT_DIRECTORY / name).is_file():
                raise OSError(
                    f"{SOUNDFONT_DIRECTORY / name} is missing: install the Debian package {package}"
                )
        try:
            import fluidsynth
        except ImportError as error:
            raise OSError(f"{error} Install libfluidsynth3 and the extra 'synthesis'") from error
        options = {"synth.reverb.active": 0, "synth.chorus.active": 0, "synth.lock-memory": 0}
        self._synth = fluidsynth.Synth(samplerate=RENDER_RATE_HZ, channels=16, **options)
        loaded = {
            name: self._synth.sfload(str(SOUNDFONT_DIRECTORY / name)) for name in dict.fromkeys(soundfonts)
        }
        self._fonts = [loaded[name] for name in soundfonts]
        # The wrapper offers only dithered 16-bit output.
        pointer, integer = ctypes.c_void_p, ctypes.c_int
        types = (pointer, integer, pointer, integer, integer, pointer, integer, integer)
        self._write = fluidsynth.cfunc(
            "fluid_synth_write_float", integer, *((f"a{i}", t, 1) for i, t in enumerate(types))
        )

    def play_notes(
        self, rng: Generator, program: int, notes: list[Note], duration_s: float, bank: int = 0
    ) -> Waveform:
        """Play notes of fixed pitch that may overlap. Striking a key again ends its last note."""
        events: list[Event] = []
        channel_by_bend: dict[int, int] = {}  # one channel for each offset from equal temperament
        next_start_s: dict[int, float] = {}
        for note in sorted(notes, reverse=True):
            key = round(note.pitch)
            bend = _encode_bend(note.pitch - key)
            channel = channel_by_bend.setdefault(bend, len(channel_by_bend) % CHANNEL_COUNT)
            end_s = max(note.start_s, min(note.end_s, next_start_s.get(key, np.inf) - 0.002))
            next_start_s[key] = note.start_s
            events += self._make_note_events(channel, note, end_s)
        tuning: list[Event] = [
            (0, self._synth.pitch_bend, (index, bend)) for bend, index in channel_by_bend.items()
        ]
        return self._render_events(
            choose_option(rng, self._fonts), bank, program, tuning + events, duration_s
        )

    def play_line(
        self, rng: Generator, program: int, notes: list[Note], duration_s: float, expression_depth: float
    ) -> Waveform:
        """Play one note at a time, with bends, vibrato and swells."""
        pitch, level_db = generate_expression(rng, notes, duration_s, expression_depth)
        expression = np.minimum(127, 105 * db_to_amplitude(level_db / 2)).astype(
            int
        )  # the gain is the square of the controller value
        legato = choose_option(rng, (0.6, 0.85, 1, 1, 1.05))
        events: list[Event] = []
        for index, note in enumerate(notes):
            channel = index % CHANNEL_COUNT  # so that a fading note is not bent with the next one
            end_s = note.start_s + note.duration_s * legato
            for index in range(seconds_to_frames(note.start_s), min(seconds_to_frames(end_s), len(pitch))):
                time_s = index * CONTROL_FRAME_S - CONTROL_FRAME_S / 2
                events.append(
                    (
                        time_s,
                        self._synth.pitch_bend,
                        (channel, _encode_bend(pitch[index] - round(note.pitch))),
                    )
                )
                events.append((time_s, self._synth.cc, (channel, EXPRESSION, int(expression[index]))))
            events += self._make_note_events(channel, note, end_s)
        return self._render_events(choose_option(rng, self._fonts), 0, program, events, duration_s)

    def _make_note_events(self, channel: int, note: Note, end_s: float) -> list[Event]:
        key = round(note.pitch)
        return [
            (note.start_s, self._synth.noteon, (channel, key, round(127 * note.velocity))),
            (end_s, self._synth.noteoff, (channel, key)),
        ]

    def _render_events(
        self, font: int, bank: int, program: int, events: list[Event], duration_s: float
    ) -> Waveform:
        # A reset alone lets the last part ring on, and stopped voices are freed only by the next block.
        self._synth.all_sounds_off(ALL_CHANNELS)
        self._render_block(np.zeros((BLOCK_SAMPLES, 2), np.float32))
        self._synth.system_reset()
        for channel in range(CHANNEL_COUNT):
            self._synth.program_select(channel, font, bank, program)
            for control, value in BEND_RANGE_CONTROLS:
                self._synth.cc(channel, control, value)
        blocks = int(np.ceil(duration_s * RENDER_RATE_HZ / BLOCK_SAMPLES))
        stereo = np.zeros((blocks * BLOCK_SAMPLES, 2), np.float32)
        rendered_count = 0
        for time_s, method, arguments in sorted(events, key=lambda event: event[0]):
            event_index = int(time_s * RENDER_RATE_HZ / BLOCK_SAMPLES) * BLOCK_SAMPLES
            if event_index >= len(stereo):
                break
            if event_index > rendered_count:
                self._render_block(stereo[rendered_count:event_index])
                rendered_count = event_index
            method(*arguments)
        self._render_block(stereo[rendered_count:])
        mono = soxr.resample(stereo[:, 0] + stereo[:, 1], RENDER_RATE_HZ, RATE_HZ)
        return normalize_rms(fix_length(mono.astype(float), duration_s))

    def _render_block(self, stereo: NDArray[np.float32]) -> None:
        address = stereo.ctypes.data
        self._write(self._synth.synth, len(stereo), address, 0, 2, address, 1, 2)


def _encode_bend(semitones: float) -> int:
    return round(semitones / BEND_SEMITONES * 8192)


@cache
def get_sampler() -> Sampler:
    """Return the process's only sampler, because its soundfonts take 650 MB."""
    return Sampler(FLUID, FLUID, MUSESCORE, MUSESCORE, TIM)
