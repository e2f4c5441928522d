format: 1
description: A driver of the size built into laptops, with no bass. A generic curve, not a measurement.
response_db: {50: -50, 200: -22, 450: -4, 900: 2, 2000: 0, 4000: 3, 8000: -3, 14000: -10, 20000: -30}
