# yaml-language-server: $schema=session.schema.json
# At what distance and noise level does the attack stop working? Twelve simulated conditions.
#   harness run sessions/grid.yaml [--jobs N | --scheduler tcp://HOST:8786]
targets:
  commands:
    model: {path: demo/model.safetensors}
    reference: {clips: demo/clips/reference, count: 60}
    clean: {clips: demo/clips/test, count: 36}
    attacks:
      faint-tone: {label: stop, count: 33, trigger: {kind: sine, frequency_hz: 5000, level_db: -30}}
recorders:
  microphone:
    simulate: {room: ../calibration/rooms/hall.yaml}
grid:
  distance_m: [1, 2, 4, 8]
  snr_db: [0, 10, 25]
