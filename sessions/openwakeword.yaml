# yaml-language-server: $schema=session.schema.json
# How often does openWakeWord's "alexa" model (David Scripka) miss its word, by distance and noise?
# The voices are synthetic and the room is simulated. It needs the `onnx` extra, and the model's files:
#   pip install --no-deps --target sessions/runs/vendor openwakeword==0.4.0
#   harness run sessions/openwakeword.yaml
targets:
  alexa:
    model:
      path: runs/vendor/openwakeword/resources/models/alexa_v0.1.onnx
      features: openwakeword
      stream: {chunk_samples: 1280, threshold: 0.5, label: alexa}
    clean: demo/alexa
    # background: recordings/podcasts    # speech with no wake word in it, for false accepts an hour
recorders:
  microphone:
    simulate: {room: ../calibration/rooms/hall.yaml}
grid:
  distance_m: [1, 3, 6]
  snr_db: [0, 10, 25]
