# yaml-language-server: $schema=session.schema.json
# The demo's model, as if a vendor had sent it: nothing here says what its triggers are.
#
#   harness scan sessions/scan.yaml --out runs/scan
#   harness run runs/scan/found.yaml
targets:
  commands:
    model: {path: demo/model.safetensors}
    reference: demo/clips/reference
    clean: demo/clips/test
# The scan itself needs no recorder. It copies this one into found.yaml.
recorders:
  desk-microphone:
    simulate:
      room: ../calibration/rooms/office.yaml
      loudspeaker: ../calibration/loudspeakers/monitor.yaml
      profile: ../calibration/recorders/usb-microphone.yaml
      distance_m: 0.8
      snr_db: 30
