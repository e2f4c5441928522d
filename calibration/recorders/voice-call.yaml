format: 1
description: A wide-band call, with noise suppression, gain control and Opus. Generic, not a measurement.
response_db: {20: -40, 100: -6, 200: 0, 8000: 0}
sample_rate: 16000
latency_s: 0.3
drift_ppm: 90
noise_suppression_db: 15
agc_db: 12
codec: opus
bitrate_kbps: 24
