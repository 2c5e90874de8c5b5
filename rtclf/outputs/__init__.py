"""Writers of estimates: records, segments, summaries, OSC, the meter, plots and audio clips."""
