/* Input for self_test.c, and the outputs of rtclf @version@ in Python. */
#include "rtclf.h"

@test_constants@

/* 16-bit PCM. */
static const int16_t test_samples[TEST_SAMPLE_COUNT] = {
@test_samples@
};

/* The last of every TEST_FRAME_STRIDE frames. */
static const rtclf_estimate test_estimates[] = {
@test_estimates@
};

/* The filter's gains for every frame, and the first sample that it returns for each chunk. */
static const float test_gains[RTCLF_BAND_COUNT] = {
@test_gains@
};
static const float test_filter_output[TEST_SAMPLE_COUNT / TEST_CHUNK_SAMPLES] = {
@test_filter_output@
};
