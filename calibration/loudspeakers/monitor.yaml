format: 1
description: A small studio monitor, level from 70 Hz to 20 kHz. A generic curve, not a measurement.
response_db: {20: -36, 50: -6, 70: 0, 20000: 0, 24000: -6}
