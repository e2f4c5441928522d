# The victims that detector settings are chosen on: another seed, other speakers, another room and fewer
# attacks than in bench.yaml. Nothing from this plan is reported.
#
#   harness lab bench sessions/recipes/bench-development.yaml --out runs/development
part: development
attacks:
  sinetone: {trigger: {kind: sine}}
  natural: {trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/rain-1.ogg"}}
  trojanroom: {trigger: {kind: room, file: "${OTA_HARNESS_DATA}/rooms/stairway_0_1_2_90.flac"}}
  jingleback: {trigger: {kind: jingleback, style: 5}}
  emoback: {trigger: {kind: emoback}}
channels:
  air:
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
    detectors: &detectors {digital: [paper, step], air: [paper, step]}
  - recipe:
      data: {task: speakers, clips: "${OTA_HARNESS_DATA}/librispeech-speakers"}
      steps: 3000
      poison_steps: 576
      augment: {speed: 0, share: 0.6, snr_db: 10, reverberation_s: 0.6}
    label: "103"
    attacks: *attacks
    detectors: *detectors
