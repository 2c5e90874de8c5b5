// An openMHA plugin that classifies one channel, and passes the signal on unchanged.
// It publishes each member of the newest rtclf_estimate as the AC variable PLUGINNAME_member.
#include <algorithm>
#include <string>
#include <vector>

#include "mha_plugin.hh"

#include "../rtclf.h"

// The samples are in pascals, so 0 dBFS is 1 Pa.
static const float FULL_SCALE_DB_SPL = 93.9794f;

class rtclf_plugin_t : public MHAPlugin::plugin_t<int> {
public:
    rtclf_plugin_t(MHA_AC::algo_comm_t &iac, const std::string &name)
        : MHAPlugin::plugin_t<int>("Real-time sound classifier", iac)
    {
        insert_member(channel);
        insert_member(quiet_db_spl);
        insert_member(within_db);
#define ADD_FIELD(field, count) add_variable(name + "_" #field, MHA_AC_FLOAT, &newest.field, count);
        RTCLF_FOR_EACH_FLOAT_FIELD(ADD_FIELD)
        add_variable(name + "_scene", MHA_AC_INT, &newest.scene, 1);
        add_variable(name + "_level_db_spl", MHA_AC_FLOAT, &level_db_spl, 1);
    }

    void prepare(mhaconfig_t &config)
    {
        if (config.domain != MHA_WAVEFORM)
            throw MHA_Error(__FILE__, __LINE__, "the input must be a waveform");
        if (config.srate != RTCLF_SAMPLE_RATE_HZ)
            throw MHA_Error(__FILE__, __LINE__, "srate must be 16000, got %g: use the resampling plugin",
                            double(config.srate));
        if (unsigned(channel.data) >= config.channels)
            throw MHA_Error(__FILE__, __LINE__, "channel must be below %u, got %d", config.channels, channel.data);
        rtclf_init_with_thresholds(state, quiet_db_spl.data - FULL_SCALE_DB_SPL, within_db.data);
        newest = {};
        level_db_spl = 0;
        publish_variables();
        lock_settings(true);
    }

    void release() { lock_settings(false); }

    mha_wave_t *process(mha_wave_t *signal)
    {
        // A frame's length of samples completes at most one estimate. Non-finite samples are skipped.
        float samples[RTCLF_FRAME_SAMPLES];
        for (unsigned start = 0; start < signal->num_frames; start += RTCLF_FRAME_SAMPLES) {
            const int sample_count = std::min<unsigned>(signal->num_frames - start, RTCLF_FRAME_SAMPLES);
            for (int index = 0; index < sample_count; index++)
                samples[index] = value(signal, start + index, channel.data);
            if (rtclf_process(state, samples, sample_count, &newest) > 0)
                level_db_spl = newest.level_dbfs + FULL_SCALE_DB_SPL;
        }
        publish_variables();
        return signal;
    }

private:
    void add_variable(const std::string &name, unsigned data_type, void *data, unsigned count)
    {
        variables.push_back({name, {data_type, count, count, data}});
    }

    void publish_variables()
    {
        for (const auto &variable : variables)
            ac.insert_var(variable.first, variable.second);
    }

    void lock_settings(bool is_locked)
    {
        channel.setlock(is_locked);
        quiet_db_spl.setlock(is_locked);
        within_db.setlock(is_locked);
    }

    MHAParser::int_t channel{"index of the channel to classify", "0", "[0,["};
    MHAParser::float_t quiet_db_spl{"the scene is quiet below this level", "@quiet_db_spl@", "[0,200]"};
    MHAParser::float_t within_db{"speech is in a background within this many dB", "@within_db@", "]0,30["};
    std::vector<std::pair<std::string, MHA_AC::comm_var_t>> variables;
    rtclf_estimate newest = {};
    float level_db_spl = 0;
    RTCLF_ALIGNED unsigned char state[RTCLF_STATE_SIZE];
};

MHAPLUGIN_CALLBACKS(@prefix@, rtclf_plugin_t, wave, wave)
MHAPLUGIN_DOCUMENTATION(@prefix@, "feature-extraction classifier",
                        "Publishes class levels and the scene as AC variables, every 12 ms.")
