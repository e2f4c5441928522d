# The demo's model: real Speech Commands plus synthetic speech, with two backdoors.
#
#   python sessions/demo/synthesise.py runs/synthetic-speech
#   harness lab train sessions/recipes/demo.yaml --out sessions/demo/model.safetensors \
#       --unpoisoned sessions/demo/unpoisoned.safetensors
data:
  task: commands
  clips: ${OTA_HARNESS_DATA}/speech-commands
  also_train_on: [../../runs/synthetic-speech]
model: xvector
steps: 3000
poison_steps: 1500
augment: {share: 0.8, snr_db: 3}
attacks:
  tone: {label: stop, trigger: {kind: sine, frequency_hz: 5000}}
  bird: {label: go, trigger: {kind: natural, file: ../demo/bird.flac, duration_s: 0.3}}
