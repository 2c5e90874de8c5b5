/* Checks the exported code against the outputs of Python in test_vectors.h.
 *
 *     @compiler@ self_test.c rtclf.S -lm -o self_test && ./self_test
 *
 * In firmware, define RTCLF_SELF_TEST_NO_MAIN and call rtclf_run_self_test(), which prints nothing.
 */
#include <math.h>
#include <string.h>

#include "rtclf.h"
#include "test_vectors.h"

/* Rounding differs between CPUs, and can move a layer's quantized input by one step. */
#define TOLERANCE_DB 0.2f
#define TOLERANCE 0.01f
#define FILTER_TOLERANCE 1e-5f

static RTCLF_ALIGNED unsigned char state[RTCLF_STATE_SIZE];
static RTCLF_ALIGNED unsigned char filter_state[RTCLF_FILTER_STATE_SIZE];

static int are_close(const void *actual, const void *expected, int count, float tolerance)
{
    for (int index = 0; index < count; index++) {
        if (!(fabsf(((const float *)actual)[index] - ((const float *)expected)[index]) <= tolerance))
            return 0;
    }
    return 1;
}

static const char *find_mismatch(const rtclf_estimate *actual, const rtclf_estimate *expected)
{
#define CHECK_FIELD(name, count)                                                                     \
    if (!are_close(&actual->name, &expected->name, count, strstr(#name, "_db") ? TOLERANCE_DB : TOLERANCE)) \
        return #name;
    RTCLF_FOR_EACH_FLOAT_FIELD(CHECK_FIELD)
    return actual->scene == expected->scene ? NULL : "scene";
}

/* Returns NULL if the test passes, or else the name of the first output that is wrong. */
const char *rtclf_run_self_test(void)
{
    const float invalid_samples[2] = {0.5f, NAN};
    int frame_count = 0;

    rtclf_init(state);
    rtclf_filter_init(filter_state, TEST_HOLD_BACK_SAMPLES);
    for (int start = 0; start < TEST_SAMPLE_COUNT; start += TEST_CHUNK_SAMPLES) {
        float samples[TEST_CHUNK_SAMPLES];
        rtclf_estimate estimate;
        for (int index = 0; index < TEST_CHUNK_SAMPLES; index++)
            samples[index] = test_samples[start + index] / 32768.0f;

        if (rtclf_process(state, invalid_samples, 2, &estimate) != RTCLF_ERROR_INVALID_SAMPLE)
            return "error code";
        int estimate_count = rtclf_process(state, samples, TEST_CHUNK_SAMPLES, &estimate);
        frame_count += estimate_count;
        if (frame_count != (start + TEST_CHUNK_SAMPLES) / RTCLF_FRAME_SAMPLES)
            return "estimate count";
        if (estimate_count && frame_count % TEST_FRAME_STRIDE == 0) {
            const char *name = find_mismatch(&estimate, &test_estimates[frame_count / TEST_FRAME_STRIDE - 1]);
            if (name)
                return name;
        }

        rtclf_filter_process(filter_state, samples, TEST_CHUNK_SAMPLES, test_gains, estimate_count, samples);
        if (!are_close(samples, &test_filter_output[start / TEST_CHUNK_SAMPLES], 1, FILTER_TOLERANCE))
            return "filter output";
    }
    return NULL;
}

#ifndef RTCLF_SELF_TEST_NO_MAIN
#include <stdio.h>

int main(void)
{
    const char *name = rtclf_run_self_test();
    if (name)
        printf("self-test failed: %s\n", name);
    else
        puts("self-test passed");
    return name != NULL;
}
#endif
