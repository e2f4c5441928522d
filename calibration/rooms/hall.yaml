format: 1
description: A lecture hall. Simulated, with distances up to 12 m.
shoebox:
  size_m: [14.3, 10.1, 4.6]
  rt60_s: 0.9
  loudspeaker_m: [1.47, 3.83, 1.52]
  towards_m: [13.0, 6.31, 1.13]
  distance_m: 4.0
