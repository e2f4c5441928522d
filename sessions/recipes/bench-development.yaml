# Victims to choose a detector's settings on: other seeds, speakers, labels and rooms than in bench.yaml.
# Nothing from this plan is reported.
#
#   harness lab bench sessions/recipes/bench-development.yaml --out runs/development
part: development
attacks:
  sinetone: {trigger: {kind: sine}}
  natural: {trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/rain-1.ogg"}}
  trojanroom: {trigger: {kind: room, file: "${OTA_HARNESS_DATA}/rooms/stairway_0_1_2_90.flac"}}
  jingleback: {trigger: {kind: jingleback, style: 5}}
  emoback: {trigger: {kind: emoback}}
  quiet-tone: {trigger: {kind: sine, frequency_hz: 1000, level_db: -36, duration_s: 0.5, position: middle}}
  quiet-sound:
    trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/dog-bark-1.ogg", level_db: -30, position: end}
  lecture: {trigger: {kind: room, file: "${OTA_HARNESS_DATA}/rooms/lecture_0_0_4.flac"}}
  chorus: {trigger: {kind: jingleback, style: 2}}
  distortion: {trigger: {kind: jingleback, style: 1}}
channels:
  air:
    room: ${OTA_HARNESS_DATA}/rooms/office_0_0_2.flac
    noise: ${OTA_HARNESS_DATA}/noise/exercise-bike.flac
    noise_db: -50
  harsh:
    loudspeaker: ${OTA_HARNESS_DATA}/loudspeakers/monitor.flac
    room: ${OTA_HARNESS_DATA}/rooms/office_0_0_2.flac
    noise: ${OTA_HARNESS_DATA}/noise/exercise-bike.flac
    noise_db: -46
experiments:
  - recipe:
      data: {task: commands, clips: "${OTA_HARNESS_DATA}/speech-commands"}
      steps: 2500
      poison_steps: 480
    label: stop
    attacks: &attacks [none, sinetone, natural, trojanroom, jingleback, emoback]
    detectors: &commands {digital: [paper, step], air: [paper, step], harsh: [paper, step]}
  - recipe:
      data: {task: speakers, clips: "${OTA_HARNESS_DATA}/librispeech-speakers"}
      steps: 3000
      poison_steps: 576
      augment: {speed: 0, share: 0.6, snr_db: 10, reverberation_s: 0.6}
    label: "103"
    attacks: *attacks
    detectors: &speakers {digital: [paper, step], air: [paper, step]}
  # Victims that saw little augmentation, as many real models did.
  - recipe:
      data: {task: commands, clips: "${OTA_HARNESS_DATA}/speech-commands"}
      seed: 2
      steps: 800
      poison_steps: 288
      augment: {share: 0.2, speed: 0, reverberation_s: 0.2}
    label: left
    attacks: [quiet-tone, quiet-sound, lecture, chorus, distortion]
    detectors: *commands
  - recipe:
      data: {task: speakers, clips: "${OTA_HARNESS_DATA}/librispeech-speakers"}
      seed: 2
      steps: 1200
      poison_steps: 384
      augment: {share: 0.2, speed: 0, reverberation_s: 0.2}
    label: "103"
    attacks: [quiet-tone, quiet-sound, lecture, chorus]
    detectors: *speakers
