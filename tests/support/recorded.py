"""A test signal, and media files made from it."""

import av
import numpy as np
import soxr


def make_two_scene_signal(rate_hz=48_000, duration_s=4.0):
    """Return a melody and then low-pass noise, below 7 kHz. The signal is the same at every rate."""
    rng = np.random.default_rng(7)
    time_s = np.arange(round(16_000 * duration_s)) / 16_000
    pitch_hz = rng.choice([220, 262, 330, 392], int(duration_s * 3) + 1)[(time_s * 3).astype(int)]
    melody = sum(np.sin(2 * np.pi * k * pitch_hz * time_s) / k for k in range(1, 9)) * np.exp(
        -2 * (time_s * 3 % 1)
    )
    frequency_hz = np.fft.rfftfreq(len(time_s), 1 / 16_000)
    spectrum = np.fft.rfft(rng.normal(size=len(time_s))) / np.sqrt(1 + frequency_hz / 200)
    noise = np.fft.irfft(spectrum, len(time_s))
    signal = np.where(time_s < duration_s / 2, 0.1 * melody + 0.005 * noise, 0.3 * noise)
    signal = np.fft.irfft(np.fft.rfft(signal) * (frequency_hz < 7000), len(signal))
    return soxr.resample(signal, 16_000, rate_hz).astype(np.float32)


def encode_file(path, samples, rate_hz, codec, container=None, *, picture=None, options=None):
    """Write samples (n,) or (n, channels) with PyAV's encoders. `picture` is "cover" or "video"."""
    planes = np.ascontiguousarray(np.atleast_2d(samples.T), np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(planes)]
    with open(path, "wb") as file, av.open(file, "w", container, container_options=options) as output:
        if picture:
            video = output.add_stream("mjpeg" if picture == "cover" else "mpeg4", rate=5)
            video.cctx.width = video.cctx.height = 32
            video.cctx.pix_fmt = "yuvj420p" if picture == "cover" else "yuv420p"
            if picture == "cover":
                video.disposition = av.stream.Disposition.attached_pic
        track = output.add_stream(codec, rate=rate_hz, layout=layout)
        track.cctx.bit_rate = min(160_000, 4 * rate_hz) * min(2, len(planes))
        if picture:
            output.mux(video.encode(av.VideoFrame(32, 32, video.cctx.pix_fmt)))
            output.mux(video.encode(None))
        for start in range(0, planes.shape[1], 1024):
            frame = av.AudioFrame.from_ndarray(planes[:, start : start + 1024].copy(), "fltp", layout)
            frame.sample_rate, frame.pts = rate_hz, start
            output.mux(track.encode(frame))
        output.mux(track.encode(None))
    return path
