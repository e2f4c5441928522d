format: 1
description: A battery-powered portable loudspeaker. A generic curve, not a measurement.
response_db: {30: -40, 80: -10, 140: 2, 400: 0, 2500: 0, 5000: -2, 12000: -5, 16000: -12, 22000: -35}
