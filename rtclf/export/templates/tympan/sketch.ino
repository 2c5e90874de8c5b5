// Passes the left microphone to both earphones, and prints the scene and the class shares twice a second.
#include <Tympan_Library.h>
#include <@prefix@_tympan.h>

AudioSettings_F32 settings(RTCLF_SAMPLE_RATE_HZ, 32);
Tympan tympan(TympanRev::E, settings);  // or TympanRev::F

AudioInputI2S_F32 input(settings);
rtclf_node classifier(settings);
AudioOutputI2S_F32 output(settings);

AudioConnection_F32 to_classifier(input, 0, classifier, 0);
AudioConnection_F32 to_left(input, 0, output, 0);
AudioConnection_F32 to_right(input, 0, output, 1);

void setup()
{
    Serial.begin(115200);
    AudioMemory_F32(10, settings);
    tympan.enable();
    tympan.inputSelect(TYMPAN_INPUT_ON_BOARD_MIC);
    tympan.setInputGain_dB(15);
    tympan.volume_dB(0);
}

void loop()
{
    rtclf_estimate estimate;
    if (!classifier.isConfigured()) {
        Serial.println("The classifier needs a sample rate of 16000 Hz and valid thresholds.");
    } else if (classifier.read(estimate)) {
        for (int index = 0; index < RTCLF_CLASS_COUNT; index++)
            Serial.printf("%s %3d %%  ", rtclf_class_names[index], (int)(100 * estimate.share[index] + 0.5f));
        Serial.println(rtclf_scene_names[estimate.scene]);
    }
    delay(500);
}
