format: 1
description: Telephone bandwidth, with a noise gate and gain control. Generic, not a measurement.
sample_rate: 8000
latency_s: 0.2
drift_ppm: 120
band_hz: [300, 3400]
gate_db: -20
agc_db: 12
