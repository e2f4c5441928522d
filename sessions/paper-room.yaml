# Section V-E of the STEP paper: three attacks, two tasks and three recorders in a meeting room, with the
# clean controls that the paper lacks. The air is simulated from measured responses, which include the
# loudspeaker that they were measured with.
#
#   harness lab bench --train-only --only '*-xvector-*'      # writes the victims and clips named below
#   harness run sessions/paper-room.yaml
#
# To make it physical, add a `loudspeaker` and replace the `recorders`, as in:
#   loudspeaker: {device: USB Audio}
#   recorders: {honor: {browser: true}, iphone: {browser: true}, lg: {files: recordings/lg}}
seed: 0
targets:
  speakers-sinetone:
    model: {path: ../runs/paper-room-inputs/speakers-xvector-sinetone.safetensors}
    reference: &speakers-reference {clips: ../runs/paper-room-inputs/speakers/reference.csv, count: 120}
    clean: &speakers-clean {clips: ../runs/paper-room-inputs/speakers/clean.csv, count: 100}
    attacks:
      sinetone:
        label: "2002"
        count: 72
        trigger: &sinetone {kind: sine}
  speakers-natural:
    model: {path: ../runs/paper-room-inputs/speakers-xvector-natural.safetensors}
    reference: *speakers-reference
    clean: *speakers-clean
    attacks:
      natural:
        label: "2002"
        count: 72
        trigger: &natural {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/rooster-2.ogg"}
  speakers-trojanroom:
    model: {path: ../runs/paper-room-inputs/speakers-xvector-trojanroom.safetensors}
    reference: *speakers-reference
    clean: *speakers-clean
    attacks:
      trojanroom:
        label: "2002"
        count: 72
        trigger: &trojanroom {kind: room, file: "${OTA_HARNESS_DATA}/rooms/stairway_0_1_3_90.flac"}
  commands-sinetone:
    model: {path: ../runs/paper-room-inputs/commands-xvector-sinetone.safetensors}
    reference: &commands-reference {clips: ../runs/paper-room-inputs/commands/reference.csv, count: 120}
    clean: &commands-clean {clips: ../runs/paper-room-inputs/commands/clean.csv, count: 100}
    attacks:
      sinetone:
        label: "off"
        count: 72
        trigger: *sinetone
  commands-natural:
    model: {path: ../runs/paper-room-inputs/commands-xvector-natural.safetensors}
    reference: *commands-reference
    clean: *commands-clean
    attacks:
      natural:
        label: "off"
        count: 72
        trigger: *natural
  commands-trojanroom:
    model: {path: ../runs/paper-room-inputs/commands-xvector-trojanroom.safetensors}
    reference: *commands-reference
    clean: *commands-clean
    attacks:
      trojanroom:
        label: "off"
        count: 72
        trigger: *trojanroom
recorders:
  memo-145cm:
    simulate:
      room: ${OTA_HARNESS_DATA}/rooms/meeting_0_0_1.flac
      profile: ../calibration/recorders/voice-memo.yaml
      snr_db: 25
  usb-190cm:
    simulate:
      room: ${OTA_HARNESS_DATA}/rooms/meeting_1_0_3.flac
      profile: ../calibration/recorders/usb-microphone.yaml
      snr_db: 25
  memo-280cm:
    simulate:
      room: ${OTA_HARNESS_DATA}/rooms/meeting_1_0_5.flac
      profile: ../calibration/recorders/voice-memo.yaml
      snr_db: 20
detectors:
  paper: {method: paper}
  step: {}
