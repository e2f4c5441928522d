format: 1
description: A flat microphone with its own clock and no processing. Generic, not a measurement.
response_db: {10: -12, 30: 0, 18000: 0, 24000: -6}
sample_rate: 48000
latency_s: 0.05
drift_ppm: 30
