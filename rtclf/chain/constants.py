"""The signal chain's fixed sizes and limits."""

RATE_HZ = 16_000
BLOCK_SAMPLES = 24
FRAME_BLOCKS = 8
FRAME_SAMPLES = BLOCK_SAMPLES * FRAME_BLOCKS
FRAME_S = FRAME_SAMPLES / RATE_HZ
STEP_FRAMES = 4  # the step-rate layers run once in this many frames
STEP_S = STEP_FRAMES * FRAME_S

TAPS = 32
WARP = 0.5756  # Smith and Abel's fit to the Bark scale at 16 kHz
DC_POLE = 0.992
BANDS = 16  # bands 0 to 15 fill whole vectors; the 17th, at 8 kHz, lies in the resampler's transition band

LEVEL_BANDS = 8
LEVEL_BINS = 14
LEVEL_BIN_DB = 3.0
BAND_FEATURES = 15 * BANDS  # index = feature * BANDS + band
TONAL_FEATURES = 9 * BANDS
TONAL_BLOCKS = 64  # length of the sub-band FFT
CONTEXT_TAPS = 3  # kernel size of the dilated convolutions
STEP_HISTOGRAMS = 2

# A quantized layer stores blocks of this size, and has one input scale for each group of inputs.
BLOCK_INPUTS, BLOCK_OUTPUTS = 2, 16
SCALE_GROUP_INPUTS = 16

RANGE_DB = 30.0  # an output of 0 means this far below the strongest class
SILENCE_DBFS = -100.0
SILENCE_FRAMES = round(1 / FRAME_S)
# A shorter gap, as between two rings of a telephone, is part of the sound.
RESET_TIMEOUT_FRAMES = round(5 / FRAME_S)
LEVEL_FLOOR_DBFS = -120.0
NOISE_OFFSET = 0.01  # keeps some aleatoric variance where an output saturates
OUT_OF_DISTRIBUTION_VARIANCE = 0.02
MIN_VARIANCE = 0.01**2
MAX_VARIANCE = 0.5**2  # no output between 0 and 1 can vary more

MAX_SAMPLE = 1e12  # band powers of anything smaller fit a float32
MAX_CLASSES = 16
MAX_TAGS = 64
MAX_WIDTH = 128
MAX_IN_FEATURES = 4 * MAX_WIDTH  # 512 products of an int8 and an int16 fit an int32
MAX_OUT_FEATURES = 2 * MAX_WIDTH
MAX_CONTEXT_LAYERS = 4
MAX_RECURRENT_LAYERS = 4
MAX_DILATION = 7

SCENES = ("quiet", "speech", "speech_in_noise", "noise", "music", "speech_in_music")
