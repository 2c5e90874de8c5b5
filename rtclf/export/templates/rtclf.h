/* rtclf @version@ for @target@: the interface to the code and parameters in rtclf.S.
 *
 * The functions use no heap and no global state. Streams with separate states can run on separate threads.
 */
#ifndef RTCLF_H
#define RTCLF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

@constants@

/* Declares a state with its alignment: static RTCLF_ALIGNED unsigned char state[RTCLF_STATE_SIZE]; */
#define RTCLF_ALIGNED __attribute__((aligned(RTCLF_STATE_ALIGNMENT)))

/* The most frames that sample_count samples can complete. */
#define RTCLF_MAX_ESTIMATES(sample_count) (((sample_count) + RTCLF_FRAME_SAMPLES - 1) / RTCLF_FRAME_SAMPLES)

/* A function that returns an error code has changed neither the state nor its output. */
@errors@

/* Names are UTF-8. */
@names@

static const float rtclf_band_centres_hz[RTCLF_BAND_COUNT] = {
@band_centres@
};

/* The estimates for one 12 ms frame. 0 dBFS is an RMS of 1. */
typedef struct rtclf_estimate {
@fields@
} rtclf_estimate;

/* Expands X(name, element count) for each float member of rtclf_estimate. */
#define RTCLF_FOR_EACH_FLOAT_FIELD(X) \
@field_list@

/* Returns RTCLF_STATE_SIZE. The caller owns the state, aligned to RTCLF_STATE_ALIGNMENT bytes. */
size_t rtclf_get_state_size(void);

/* Starts a stream, with RTCLF_DEFAULT_QUIET_DBFS and RTCLF_DEFAULT_WITHIN_DB. */
void rtclf_init(void *state);

/* Starts a stream whose scene is quiet below quiet_dbfs (-200 to 200), and in which speech is "in" a
 * background when each is within within_db (above 0, below 30) of the other. Returns 0 or an error code. */
int rtclf_init_with_thresholds(void *state, float quiet_dbfs, float within_db);

/* Takes any number of mono samples at 16 kHz, and writes an estimate for each frame that they complete.
 * estimates needs RTCLF_MAX_ESTIMATES(sample_count) elements. Returns the number written, or an error code. */
int rtclf_process(void *state, const float *samples, int sample_count, rtclf_estimate *estimates);

/* The warped filter applies 16 band gains, which are amplitude ratios from 0 to 1e6. Its state has
 * RTCLF_FILTER_STATE_SIZE bytes, aligned like the other. Each function returns 0 or an error code. */

/* Starts a stream with unit gains. The audio, but not the gains, is delayed by hold_back_samples (0 to 384). */
int rtclf_filter_init(void *filter_state, int hold_back_samples);

/* Ramps to RTCLF_BAND_COUNT gains in 4 ms, from the next sample on. */
int rtclf_filter_set_gains(void *filter_state, const float *gains);

/* Filters samples into output, which may be the same buffer. frame_gains has row_count rows of gains: none,
 * or one for each frame that the samples complete. The ramp to a row starts at the end of its frame. */
int rtclf_filter_process(void *filter_state, const float *samples, int sample_count, const float *frame_gains,
                         int row_count, float *output);

#ifdef __cplusplus
}
#endif

#endif
