# yaml-language-server: $schema=session.schema.json
# How loud must an attacker be, at what distance? Someone speaks 1 m from the microphone of a simulated hall,
# and a second loudspeaker plays the trigger at a random moment. The report draws the mean of three seeds.
#   harness run sessions/attacker.yaml
targets:
  commands:
    model: {path: demo/model.safetensors}
    clean: {clips: demo/clips/test, count: 24}
    attacks:
      tone: {label: stop, source: attacker, trigger: {kind: sine, frequency_hz: 5000, onset_s: random}}
recorders:
  microphone:
    simulate: {room: ../calibration/rooms/hall.yaml, distance_m: 1, snr_db: 25}
detectors: {}    # attack success alone. To score it too, remove this line and give the target a `reference`
grid:
  trigger.level_db: [-40, -30, -20, -10]
  attacker.distance_m: [0.25, 1, 4]
  seed: [0, 1, 2]
