format: 1
description: A meeting room, with both ends at table height. Simulated, with distances up to 6 m.
shoebox:
  size_m: [7.4, 4.9, 2.9]
  rt60_s: 0.4
  loudspeaker_m: [0.87, 1.73, 1.07]
  towards_m: [6.8, 3.11, 0.91]
  distance_m: 1.0
