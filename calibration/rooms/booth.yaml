format: 1
description: A small, damped booth. Simulated, with distances up to 2.5 m.
shoebox:
  size_m: [3.3, 2.1, 2.2]
  rt60_s: 0.12
  loudspeaker_m: [0.52, 0.71, 1.23]
  towards_m: [3.0, 1.37, 1.12]
  distance_m: 0.5
