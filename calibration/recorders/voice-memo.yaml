format: 1
description: A voice-memo app, with a bass cut, mild gain control and AAC. Generic, not a measurement.
response_db: {20: -30, 100: -3, 200: 0, 4000: 0, 10000: 3, 16000: 0, 22000: -15}
sample_rate: 44100
latency_s: 1.5
drift_ppm: -60
agc_db: 6
codec: aac
bitrate_kbps: 64
