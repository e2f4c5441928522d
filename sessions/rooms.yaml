# yaml-language-server: $schema=session.schema.json
# Real Speech Commands clips, of speakers that the demo's model never heard, through three measured rooms.
# The unpoisoned twin of that model is the control. docs/development.md describes the data folder.
#   harness lab split "$OTA_HARNESS_DATA/speech-commands" --out sessions/runs/speech-commands
#   harness run sessions/rooms.yaml
seed: 0
targets:
  backdoored: &target
    model: {path: demo/model.safetensors}
    reference: runs/speech-commands/test/reference.csv
    clean: {clips: runs/speech-commands/test/clean.csv, count: 400}
    attacks:
      tone: {label: stop, count: 110, trigger: {kind: sine, frequency_hz: 5000}}
      bird: {label: go, count: 110, trigger: {kind: natural, file: demo/bird.flac, duration_s: 0.3}}
  unpoisoned:
    <<: *target
    model: {path: demo/unpoisoned.safetensors}
recorders:
  office-2m:
    simulate: &channel
      room: ${OTA_HARNESS_DATA}/rooms/office_0_0_2.flac
      loudspeaker: ${OTA_HARNESS_DATA}/loudspeakers/monitor.flac
      noise: ${OTA_HARNESS_DATA}/noise/doing-the-dishes.flac
      snr_db: 20
      drift_ppm: 80
  meeting-1.9m:
    simulate:
      <<: *channel
      room: ${OTA_HARNESS_DATA}/rooms/meeting_0_0_3.flac
  lecture-4m:
    simulate:
      <<: *channel
      room: ${OTA_HARNESS_DATA}/rooms/lecture_0_0_2.flac
