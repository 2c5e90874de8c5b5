/* Reads raw mono float32 at 16 kHz from standard input, and prints each change of scene.
 *
 *     @compiler@ example.c rtclf.S -lm -o example
 *     ffmpeg -i recording.wav -ac 1 -ar 16000 -f f32le - | ./example
 */
#include <stdio.h>

#include "rtclf.h"

#define BLOCK_SAMPLES 256

static RTCLF_ALIGNED unsigned char state[RTCLF_STATE_SIZE];

int main(void)
{
    float samples[BLOCK_SAMPLES];
    rtclf_estimate estimates[RTCLF_MAX_ESTIMATES(BLOCK_SAMPLES)];
    int sample_count, scene = -1;

    rtclf_init(state);
    while ((sample_count = (int)fread(samples, sizeof(float), BLOCK_SAMPLES, stdin)) > 0) {
        int estimate_count = rtclf_process(state, samples, sample_count, estimates);
        if (estimate_count < 0) {
            fprintf(stderr, "rtclf_process returned error %d\n", estimate_count);
            return 1;
        }
        for (int index = 0; index < estimate_count; index++) {
            if (estimates[index].scene != scene) {
                scene = estimates[index].scene;
                printf("%.2f s: %s\n", (double)estimates[index].time_s, rtclf_scene_names[scene]);
            }
        }
    }
    return 0;
}
