// A Tympan audio node with one input and no output. The audio system must run at 16 kHz.
#ifndef RTCLF_TYMPAN_H
#define RTCLF_TYMPAN_H

#include <AudioStream_F32.h>

#include "@prefix@.h"

// Declare it as a global variable, which puts its state in fast RAM.
class rtclf_node : public AudioStream_F32 {
public:
    explicit rtclf_node(const AudioSettings_F32 &settings, float quiet_dbfs = RTCLF_DEFAULT_QUIET_DBFS,
                        float within_db = RTCLF_DEFAULT_WITHIN_DB)
        : AudioStream_F32(1, input_queue)
    {
        is_configured = settings.sample_rate_Hz == RTCLF_SAMPLE_RATE_HZ &&
                        rtclf_init_with_thresholds(state, quiet_dbfs, within_db) == 0;
    }

    // False if the sample rate is not 16 kHz or a threshold is out of range. The node then ignores its input.
    bool isConfigured() const { return is_configured; }

    // Copies the newest estimate. Returns false if there has been none since the last call.
    bool read(rtclf_estimate &result)
    {
        __disable_irq();
        const bool was_available = is_available;
        if (was_available)
            result = newest;
        is_available = false;
        __enable_irq();
        return was_available;
    }

    void update() override
    {
        audio_block_f32_t *block = receiveReadOnly_f32();
        if (!block)
            return;
        // A frame's length of samples completes at most one estimate.
        for (int start = 0; is_configured && start < block->length; start += RTCLF_FRAME_SAMPLES) {
            const int sample_count = min(block->length - start, RTCLF_FRAME_SAMPLES);
            if (rtclf_process(state, block->data + start, sample_count, &newest) > 0)
                is_available = true;
        }
        release(block);
    }

private:
    RTCLF_ALIGNED unsigned char state[RTCLF_STATE_SIZE];
    audio_block_f32_t *input_queue[1];
    rtclf_estimate newest;
    volatile bool is_available = false;
    bool is_configured;
};

#endif
