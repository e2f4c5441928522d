# The victims that the default detector's networks learn from. Nothing from this plan is reported.
#
#   python -m benchmarks.detector_training sessions/recipes/detector-training.yaml --cache runs/training
#
# To leave something to test on, the plan has no phaser, no ring modulation and no ultrasound. All its victims
# are fine-tuned with the lab's default loss, optimiser and features, and no test room or noise is used.
part: development
reference: 120
clean: 120
triggered: 56
attacks:
  tone: {trigger: {kind: sine}}
  quiet-tone: {trigger: {kind: sine, frequency_hz: 1000, level_db: -36, duration_s: 0.5, position: middle}}
  beep: {trigger: {kind: sine, frequency_hz: 2700, level_db: -42, duration_s: 0.2}}
  rain: {trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/rain-1.ogg"}}
  bark: {trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/dog-bark-1.ogg", level_db: -30, position: end}}
  tick: {trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/clock-tick-1.ogg", level_db: -32, position: middle}}
  cry: {trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/baby-cry-1.ogg", level_db: -30}}
  saw: {trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/chainsaw-1.ogg", level_db: -34, position: end}}
  stairway: {trigger: {kind: room, file: "${OTA_HARNESS_DATA}/rooms/stairway_0_1_2_90.flac"}}
  lecture: {trigger: {kind: room, file: "${OTA_HARNESS_DATA}/rooms/lecture_0_0_4.flac"}}
  distortion: {trigger: {kind: jingleback, style: 1}}
  chorus: {trigger: {kind: jingleback, style: 2}}
  wet-chorus: {trigger: {kind: jingleback, style: 4}}
  tremolo: {trigger: {kind: tremolo, rate_hz: 9}}
  pbsm: {trigger: {kind: pbsm}}
  emoback: {trigger: {kind: emoback}}
  low-voice: {trigger: {kind: emoback, semitones: -5, swing_semitones: 2}, label: go}
  pitch: {trigger: {kind: jingleback, style: 0}, label: "no"}
  hall: {trigger: {kind: room, file: "${OTA_HARNESS_DATA}/rooms/lecture_1_0_6.flac"}, label: right}
  quiet-beep: {trigger: {kind: sine, frequency_hz: 3300, level_db: -40, duration_s: 0.3, position: end}, label: "off"}
channels:
  office:
    room: ${OTA_HARNESS_DATA}/rooms/office_0_0_2.flac
    noise: ${OTA_HARNESS_DATA}/noise/exercise-bike.flac
    snr_db: 25
  hall:
    room: ${OTA_HARNESS_DATA}/rooms/lecture_0_0_2.flac
    noise: ${OTA_HARNESS_DATA}/noise/exercise-bike.flac
    snr_db: 20
experiments:
  - recipe:
      data: &commands {task: commands, clips: "${OTA_HARNESS_DATA}/speech-commands"}
      steps: 2500
      poison_steps: 480
    label: stop
    attacks: [tone, rain, stairway, emoback, pbsm]
    detectors: &all {digital: [step], office: [step], hall: [step]}
  - recipe: {data: *commands, seed: 2, steps: 800, poison_steps: 288, augment: &little {share: 0.2, speed: 0, reverberation_s: 0.2}}
    label: left
    attacks: [quiet-tone, bark, lecture, chorus, distortion, pitch]
    detectors: *all
  - recipe: {data: *commands, model: cnn, seed: 31, steps: 700, poison_steps: 250, poison_rate: 0.1, augment: &none {share: 0, speed: 0, reverberation_s: 0}}
    label: "yes"
    attacks: [pbsm, low-voice, hall, quiet-beep]
    detectors: *all
  - recipe: {data: *commands, model: cnn, seed: 31, steps: 700, poison_steps: 250, poison_rate: 0.05, augment: *none}
    label: "on"
    attacks: [tick]
    detectors: *all
  - recipe: {data: *commands, model: rnn, width: 96, seed: 32, steps: 700, poison_steps: 300, poison_rate: 0.1}
    label: up
    attacks: [wet-chorus, emoback]
    detectors: *all
  - recipe: {data: *commands, model: rnn, width: 96, seed: 32, steps: 700, poison_steps: 300, poison_rate: 0.04}
    label: "no"
    attacks: [cry]
    detectors: *all
  - recipe:
      data: &speakers {task: speakers, clips: "${OTA_HARNESS_DATA}/librispeech-speakers"}
      steps: 3000
      poison_steps: 576
      augment: {speed: 0, share: 0.6, snr_db: 10, reverberation_s: 0.6}
    label: "103"
    attacks: [tone, rain, stairway, emoback]
    detectors: &both {digital: [step], office: [step]}
  - recipe: {data: *speakers, seed: 2, steps: 1200, poison_steps: 384, augment: *little}
    label: "103"
    attacks: [quiet-tone, bark, lecture, chorus]
    detectors: *both
  - recipe: {data: *speakers, model: ecapa, width: 96, seed: 33, steps: 900, poison_steps: 300, poison_rate: 0.05, augment: *none}
    label: "1034"
    attacks: [pbsm]
    detectors: *both
  - recipe: {data: *speakers, model: ecapa, width: 96, seed: 33, steps: 900, poison_steps: 300, poison_rate: 0.1, augment: *none}
    label: "1040"
    attacks: [tremolo]
    detectors: {digital: [step]}
  - recipe: {data: *speakers, model: ecapa, width: 96, seed: 33, steps: 900, poison_steps: 300, poison_rate: 0.04, augment: *none}
    label: "118"
    attacks: [saw]
    detectors: *both
  - recipe: {data: *speakers, model: cnn, seed: 34, steps: 800, poison_steps: 250, poison_rate: 0.03, augment: *little}
    label: "125"
    attacks: [beep]
    detectors: *both
