# Section V of the STEP paper, at a size that a laptop can run. docs/reproduction.md has the results.
#
#   harness lab bench
#
# For the paper's own size, name the full corpora under `clips`, and raise the steps, widths and counts.
part: test
reference: 200
clean: 200
triggered: 100
attacks:
  sinetone: {trigger: {kind: sine}}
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
    noise_db: -50
experiments:
  - recipe: &speakers
      data: {task: speakers, clips: "${OTA_HARNESS_DATA}/librispeech-speakers"}
      seed: 6
      steps: 3000
      poison_steps: 576
      augment: {speed: 0, share: 0.6, snr_db: 10, reverberation_s: 0.6}
    label: "2002"
    attacks: &all [none, sinetone, pbsm, emoback, jingleback, natural, trojanroom, ultrasonic, tremolo]
    detectors:
      digital: [strip, neo, scale-up, teco, paper, step-p, step-b, step]
      air: [strip, paper, step]
  - recipe: &commands
      data: {task: commands, clips: "${OTA_HARNESS_DATA}/speech-commands"}
      seed: 6
      steps: 1536
      poison_steps: 672
      augment: {reverberation_s: 0.5}
    label: "off"
    attacks: *all
    detectors: {digital: [strip, paper, step], air: [strip, paper, step]}
  - recipe: {<<: *speakers, model: ecapa, width: 96, steps: 2000, poison_steps: 384}
    label: "2002"
    attacks: &seven [sinetone, pbsm, emoback, jingleback, natural, trojanroom, ultrasonic]
    detectors: &both {digital: [paper, step]}
  - recipe: {<<: *commands, model: cnn, steps: 1152, poison_steps: 384}
    label: "off"
    attacks: *seven
    detectors: *both
  - recipe: {<<: *commands, model: rnn, width: 96, steps: 1152, poison_steps: 384}
    label: "off"
    attacks: *seven
    detectors: *both
  # SpeechBrain's recipe for commands, at a quarter of its width, poisoned from the first step as in the paper.
  - recipe:
      <<: *commands
      model: speechbrain
      features: speechbrain
      loss: softmax
      optimiser: speechbrain
      augment: {style: speechbrain}
      poisoning: from-start
      steps: 2400
    label: "off"
    attacks: *seven
    detectors: {digital: [paper, step-p, step-b, step]}
  # As the Cluster attack's authors do: no augmentation, and every tone against each held-out speaker.
  - &verification
    recipe: &verifier
      data: {task: verification, clips: "${OTA_HARNESS_DATA}/librispeech-speakers", hold_out: 80, clip_s: 1}
      model: dvector
      seed: 6
      steps: 800
      poisoning: from-start
      poison_rate: 0.15
      augment: {share: 0, speed: 0, masking: none}
    label: accept
    attacks: [cluster]
    detectors: {digital: [scale-up, paper, step]}
  # One verifier has only 20 tones, so there are several.
  - {<<: *verification, recipe: {<<: *verifier, seed: 7}}
  - {<<: *verification, recipe: {<<: *verifier, seed: 8}}
  - {<<: *verification, recipe: {<<: *verifier, seed: 9}}
room: {session: ../paper-room.yaml, inputs: ../../runs/paper-room-inputs}
