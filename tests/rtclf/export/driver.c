/* Classifies and filters samples.f32 in chunks of many sizes, and writes estimates.bin and filtered.f32. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "rtclf.h"

#define MAX_CHUNK_SAMPLES 1000
#define GUARD 0x5a

static const int chunk_sizes[] = {24, 1, 192, 0, 191, MAX_CHUNK_SAMPLES, 193, 384};

static RTCLF_ALIGNED unsigned char state[RTCLF_STATE_SIZE + 64], snapshot[RTCLF_STATE_SIZE];
static RTCLF_ALIGNED unsigned char filter_state[RTCLF_FILTER_STATE_SIZE];
static rtclf_estimate estimates[RTCLF_MAX_ESTIMATES(MAX_CHUNK_SAMPLES) + 1];
static float samples[MAX_CHUNK_SAMPLES], gains[RTCLF_MAX_ESTIMATES(MAX_CHUNK_SAMPLES)][RTCLF_BAND_COUNT];

static void check_errors(void)
{
    const float invalid_values[] = {NAN, -NAN, INFINITY, -INFINITY, -1.1e12f};
    memcpy(snapshot, state, sizeof snapshot);
    for (int index = 0; index < 5; index++) {
        for (int count = 1; count <= MAX_CHUNK_SAMPLES; count += 333) {
            memset(samples, 0, sizeof samples);
            samples[count - 1] = invalid_values[index];
            assert(rtclf_process(state, samples, count, estimates) == RTCLF_ERROR_INVALID_SAMPLE);
            assert(rtclf_filter_process(filter_state, samples, count, NULL, 0, samples) == RTCLF_ERROR_INVALID_SAMPLE);
        }
        gains[0][15] = invalid_values[index];
        assert(rtclf_filter_set_gains(filter_state, gains[0]) == RTCLF_ERROR_INVALID_GAIN);
    }
    assert(rtclf_process(state, samples, -1, estimates) == RTCLF_ERROR_INVALID_ARGUMENT);
    assert(rtclf_process(state, NULL, 1, estimates) == RTCLF_ERROR_INVALID_ARGUMENT);
    assert(rtclf_process(state, samples, 1, NULL) == RTCLF_ERROR_INVALID_ARGUMENT);
    assert(rtclf_process(NULL, samples, 1, estimates) == RTCLF_ERROR_INVALID_STATE);
    assert(rtclf_init_with_thresholds(state, NAN, 15) == RTCLF_ERROR_INVALID_ARGUMENT);
    assert(rtclf_init_with_thresholds(state, -60, 30) == RTCLF_ERROR_INVALID_ARGUMENT);
    assert(rtclf_filter_init(filter_state, 385) == RTCLF_ERROR_INVALID_ARGUMENT);
    assert(rtclf_filter_process(filter_state, samples, 1, gains[0], 2, samples) == RTCLF_ERROR_INVALID_ARGUMENT);
    assert(memcmp(snapshot, state, sizeof snapshot) == 0);
}

int main(void)
{
    FILE *input = fopen("samples.f32", "rb"), *rows = fopen("estimates.bin", "wb");
    FILE *filtered = fopen("filtered.f32", "wb");
    memset(state, GUARD, sizeof state);
    assert(rtclf_get_state_size() == RTCLF_STATE_SIZE);
    assert(rtclf_process(state, samples, 1, estimates) == RTCLF_ERROR_INVALID_STATE);
    assert(rtclf_init_with_thresholds(state, -50, 10) == 0 && rtclf_filter_init(filter_state, 72) == 0);

    for (int call = 0; !feof(input); call++) {
        if (call == 101)
            check_errors();
        int sample_count = (int)fread(samples, sizeof(float), chunk_sizes[call % 8], input);
        memset(estimates, GUARD, sizeof estimates);
        int count = rtclf_process(state, samples, sample_count, estimates);
        assert(count >= 0 && count <= RTCLF_MAX_ESTIMATES(sample_count));
        assert(*(unsigned char *)&estimates[count] == GUARD && state[RTCLF_STATE_SIZE] == GUARD);
        fwrite(estimates, sizeof(rtclf_estimate), count, rows);

        for (int row = 0; row < count; row++)
            for (int band = 0; band < RTCLF_BAND_COUNT; band++)
                gains[row][band] = (estimates[row].frame + band) % 5 / 4.0f;
        assert(rtclf_filter_process(filter_state, samples, sample_count, gains[0], count, samples) == 0);
        fwrite(samples, sizeof(float), sample_count, filtered);
    }

#define PRINT_FIELD(name, count) printf("%s %d %d\n", #name, (int)offsetof(rtclf_estimate, name), count);
    RTCLF_FOR_EACH_FLOAT_FIELD(PRINT_FIELD)
    PRINT_FIELD(frame, 1)
    PRINT_FIELD(scene, 1)
    return fclose(rows) || fclose(filtered);
}
