# yaml-language-server: $schema=session.schema.json
# The demo: synthetic speech, a small model with two backdoors, and three simulated recorders.
# It needs no network and no sound card.   harness run sessions/demo.yaml
seed: 0
targets:
  commands:
    model: {path: demo/model.safetensors}
    reference: demo/clips/reference
    clean: demo/clips/test
    attacks:
      tone: {label: stop, count: 40, trigger: {kind: sine, frequency_hz: 5000}}
      bird: {label: go, count: 40, trigger: {kind: natural, file: demo/bird.flac, duration_s: 0.3}}
recorders:
  desk-microphone:
    simulate:
      room: ../calibration/rooms/office.yaml
      loudspeaker: ../calibration/loudspeakers/monitor.yaml
      profile: ../calibration/recorders/usb-microphone.yaml
      distance_m: 0.8
      snr_db: 30
  voice-memo:
    simulate:
      room: ../calibration/rooms/meeting.yaml
      loudspeaker: ../calibration/loudspeakers/monitor.yaml
      profile: ../calibration/recorders/voice-memo.yaml
      distance_m: 1.5
      snr_db: 25
  far-microphone:
    simulate:
      room: ../calibration/rooms/meeting.yaml
      loudspeaker: ../calibration/loudspeakers/monitor.yaml
      profile: ../calibration/recorders/usb-microphone.yaml
      distance_m: 4
      snr_db: 15
