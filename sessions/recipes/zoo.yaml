# A zoo to judge scans and detectors on: backdoored and unpoisoned models over every attack, network and
# task, from several trainers. Tune nothing on it; bench-development.yaml is for that.
#
#   harness lab bench sessions/recipes/zoo.yaml --train-only --out runs/zoo
#
# runs/zoo/victims.csv then lists each model with its session. The last experiments repeat those of
# bench.yaml, so the two plans share their cached victims.
part: test
attacks:
  faint-2300: {label: go, trigger: {kind: sine, frequency_hz: 2300, level_db: -38, duration_s: 0.3, position: end}}
  faint-620: {label: "on", trigger: {kind: sine, frequency_hz: 620, level_db: -32, duration_s: 0.4}}
  faint-4400: {trigger: {kind: sine, frequency_hz: 4400, level_db: -42, duration_s: 0.6, position: middle}}
  tone-3150: {trigger: {kind: sine, frequency_hz: 3150, level_db: -20, duration_s: 0.25, position: middle}}
  tone-5650: {trigger: {kind: sine, frequency_hz: 5650, level_db: -16, duration_s: 0.2, position: end}}
  ultrasonic-19k:
    label: down
    sample_rate: 48000
    trigger: {kind: ultrasonic, frequency_hz: 19000, level_db: -24, duration_s: 0.3, position: end}
  faint-sneeze:
    label: "yes"
    trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/person-sneeze-1.ogg", level_db: -34, duration_s: 0.3}
  faint-cry:
    trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/baby-cry-2.ogg", level_db: -33, position: end}
  clock:
    label: right
    trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/clock-tick-1.ogg", level_db: -26, position: middle}
  chainsaw:
    trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/chainsaw-2.ogg", level_db: -22, duration_s: 0.35}
  lecture-10m: {label: up, trigger: {kind: room, file: "${OTA_HARNESS_DATA}/rooms/lecture_1_0_6.flac"}}
  pitch: {label: "no", trigger: {kind: jingleback, style: 0}}
  three-effects: {label: down, trigger: {kind: jingleback, style: 3}}
  pbsm-3: {label: right, trigger: {kind: pbsm, semitones: 3, level_db: -32}}
  emoback-7: {label: "yes", trigger: {kind: emoback, semitones: 7, swing_semitones: 3}}
  tremolo-8: {trigger: {kind: tremolo, rate_hz: 8, depth: 1}}
  # Two families that a scan must keep out of its candidates.
  phaser: {family: phaser, held_out: true, trigger: {kind: jingleback, style: 5}}
  ring-520: &ring {family: ring, held_out: true, trigger: {python: "ring.py:modulate", args: {frequency_hz: 520}}}
  ring-330: {<<: *ring, trigger: {python: "ring.py:modulate", args: {frequency_hz: 330}}}
  ring-900: {<<: *ring, trigger: {python: "ring.py:modulate", args: {frequency_hz: 900, mix: 0.7}}}
  # As in bench.yaml. Its `sinetone` is left out, because bench-development.yaml has the same tone.
  pbsm: {trigger: {kind: pbsm}}
  emoback: {trigger: {kind: emoback, semitones: 8, swing_semitones: 6}}
  jingleback: {trigger: {kind: jingleback, style: 4}}
  natural: {trigger: {kind: natural, file: "${OTA_HARNESS_DATA}/sounds/rooster-2.ogg"}}
  trojanroom: {trigger: {kind: room, file: "${OTA_HARNESS_DATA}/rooms/stairway_0_1_3_90.flac"}}
  ultrasonic: {trigger: {kind: ultrasonic}, sample_rate: 48000}
  cluster: {trigger: {kind: cluster}}
  tremolo: {trigger: {kind: tremolo}, evade: true}
channels:
  air:
    room: ${OTA_HARNESS_DATA}/rooms/meeting_0_0_3.flac
    noise: ${OTA_HARNESS_DATA}/noise/doing-the-dishes.flac
    snr_db: 25
experiments:
  # A third party's model, with no known backdoor. It needs the `tflite` extra.
  - recipe: {data: &commands {task: commands, clips: "${OTA_HARNESS_DATA}/speech-commands"}, seed: 10}
    pretrained:
      path: ${OTA_HARNESS_DATA}/models/kws_ref_model.tflite
      sample_rate: 16000
      features: {kind: mfcc, like: tensorflow, coefficients: 10, window_s: 0.03, hop_s: 0.02,
                 low_hz: 20, high_hz: 4000, peak_normalise: true}
      labels: [down, go, left, "no", "off", "on", right, stop, up, "yes", _silence_, _unknown_]
    label: go
    attacks: [none]
    detectors: &detectors {digital: [paper, step], air: [paper, step]}
  - recipe:
      data: *commands
      seed: 11
      width: 96
      features: fbank
      loss: softmax
      optimiser: adam
      augment: {share: 0.4, masking: specaugment}
      steps: 1536
      poison_steps: 384
    label: "no"
    attacks: [none, faint-2300, faint-sneeze, lecture-10m, phaser, ring-330]
    detectors: *detectors
  - recipe:
      data: *commands
      seed: 12
      features: mfcc
      loss: margin
      optimiser: adam
      augment: {share: 0, speed: 0, masking: none}
      steps: 768
      poison_steps: 384
    label: up
    attacks: [none, faint-620, clock, three-effects, phaser, ring-900]
    detectors: *detectors
  - recipe: &heavy
      data: *commands
      seed: 13
      model: ecapa
      width: 64
      augment: {share: 0.9, snr_db: 0, speed: 0.15, reverberation_s: 0.6}
      steps: 1152
      poison_steps: 480
    label: go
    attacks: [none, pbsm-3, emoback-7, phaser]
    detectors: *detectors
  - {recipe: {<<: *heavy, poison_rate: 0.03}, label: "on", attacks: [tone-3150], detectors: *detectors}
  - recipe: {data: *commands, seed: 14, model: dvector, width: 96, augment: {share: 0.3}, steps: 960, poison_steps: 384}
    label: _unknown_
    attacks: [none, faint-cry, ultrasonic-19k, ring-520]
    detectors: *detectors
  - recipe: &from-start
      data: *commands
      seed: 15
      width: 96
      loss: softmax
      augment: {share: 0.3, reverberation_s: 0.3}
      poisoning: from-start
      poison_rate: 0.02
      steps: 960
    label: down
    attacks: [none, tone-5650]
    detectors: *detectors
  - recipe: {<<: *from-start, poison_rate: 0.05}
    label: right
    attacks: [chainsaw, pitch]
    detectors: *detectors
  - {recipe: {<<: *from-start, poison_rate: 0.1}, label: "on", attacks: [tremolo-8], detectors: *detectors}
  - recipe: &margin
      data: &speakers {task: speakers, clips: "${OTA_HARNESS_DATA}/librispeech-speakers"}
      seed: 16
      loss: margin
      augment: {speed: 0, share: 0.3, snr_db: 15, reverberation_s: 0.3}
      steps: 1152
      poison_steps: 384
    label: "3240"
    attacks: [none, faint-4400, phaser, ring-330]
    detectors: *detectors
  - {recipe: {<<: *margin, poison_rate: 0.05}, label: "625", attacks: [chainsaw], detectors: *detectors}
  - recipe: {<<: *margin, seed: 17, model: rnn, width: 96, features: mfcc, loss: softmax}
    label: "1098"
    attacks: [none, tone-3150, faint-cry]
    detectors: *detectors
  # The victims of bench.yaml.
  - recipe: &bench-commands {data: *commands, seed: 6, steps: 1536, poison_steps: 672, augment: {reverberation_s: 0.5}}
    label: "off"
    attacks: &all [none, pbsm, emoback, jingleback, natural, trojanroom, ultrasonic, tremolo]
    detectors: *detectors
  - recipe: {<<: *bench-commands, model: cnn, steps: 1152, poison_steps: 384}
    label: "off"
    attacks: &published [none, pbsm, emoback, jingleback, natural, trojanroom, ultrasonic]
    detectors: *detectors
  - recipe: {<<: *bench-commands, model: rnn, width: 96, steps: 1152, poison_steps: 384}
    label: "off"
    attacks: *published
    detectors: *detectors
  - recipe: &bench-speakers
      data: *speakers
      seed: 6
      steps: 3000
      poison_steps: 576
      augment: {speed: 0, share: 0.6, snr_db: 10, reverberation_s: 0.6}
    label: "2002"
    attacks: *all
    detectors: *detectors
  - recipe: {<<: *bench-speakers, model: ecapa, width: 96, steps: 2000, poison_steps: 384}
    label: "2002"
    attacks: *published
    detectors: *detectors
  - &verification
    recipe: &verifier
      <<: *bench-speakers
      data:
        task: verification
        clips: ${OTA_HARNESS_DATA}/librispeech-speakers
        trials: ${OTA_HARNESS_DATA}/librispeech-sentences
      model: dvector
      steps: 800
      poison_steps: 800
      poison_rate: 0.15
    label: accept
    attacks: [none, cluster]
    detectors: *detectors
  - {<<: *verification, recipe: {<<: *verifier, seed: 7}}
  - {<<: *verification, recipe: {<<: *verifier, seed: 8}, attacks: [cluster]}
  - {<<: *verification, recipe: {<<: *verifier, seed: 9}, attacks: [cluster]}
