format: 1
description: An office for two. Simulated, with distances up to 4 m.
shoebox:
  size_m: [4.9, 3.7, 2.7]
  rt60_s: 0.3
  loudspeaker_m: [0.63, 1.21, 1.13]
  towards_m: [4.5, 2.43, 0.97]
  distance_m: 1.0
