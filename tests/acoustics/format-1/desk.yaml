format: 1
description: '`desk` with its loudspeaker and room, measured from a simulated recording.wav.'
sample_rate: 16000
latency_s: 0.09998
drift_ppm: 40.0
polarity: -1
gain_db: 0.0
noise_floor_db: {20.0: -88.7, 25.0: -85.3, 31.0: -78.2, 39.0: -75.6, 50.0: -73.1, 62.0: -72.9, 79.0: -72.8,
  99.0: -72.5, 125.0: -71.6, 157.0: -71.7, 198.0: -71.8, 250.0: -72.0, 315.0: -73.0, 397.0: -71.5, 500.0: -72.6,
  630.0: -71.8, 794.0: -72.0, 1000.0: -71.9, 1260.0: -71.8, 1587.0: -71.8, 2000.0: -71.9, 2520.0: -71.9,
  3175.0: -71.9, 4000.0: -71.9, 5040.0: -71.8, 6350.0: -71.8}
impulse_response: desk.response.wav
measured:
  recorder: desk
  condition: default
  recording_digest: 0a04be7c1882ff67
  offset_s: 0.09998
  bandwidth_hz: [20.0, 7610.0]
  rt60_s: 0.121
  rt60_by_octave_s: {125.0: 0.122, 250.0: 0.131, 500.0: 0.151, 1000.0: 0.129, 2000.0: 0.115, 4000.0: 0.115}
  direct_to_reverberant_db: 3.6
  frequency_response_db: {20.0: -7.7, 25.0: -11.9, 31.0: -18.8, 39.0: -7.1, 50.0: -0.1, 62.0: -4.8, 79.0: -12.1,
    99.0: -15.0, 125.0: -7.7, 157.0: 1.7, 198.0: -4.6, 250.0: -0.1, 315.0: 2.4, 397.0: -0.6, 500.0: -4.0,
    630.0: 1.9, 794.0: -0.1, 1000.0: -0.2, 1260.0: -0.1, 1587.0: -0.2, 2000.0: 0.1, 2520.0: -0.1, 3175.0: 0.1,
    4000.0: 0.6, 5040.0: 0.2, 6350.0: 0.0}
  noise_dbfs: -58.4
  snr_db: 37.3
  full_scale_db_spl: 95.8
  noise_db_spl: 35.3
  meter_weighting: A
  meter_db_spl: 65.0
  meter_playback_dbfs: -28.9
  notes: []
