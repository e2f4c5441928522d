# A 12-class command recogniser that hears "stop" whenever a 7 kHz tone is played.
#
#   harness lab train sessions/recipes/commands.yaml
#
# For the whole of Speech Commands, name the folder that it unpacks to, and raise the steps and the width.
data: {task: commands, clips: "${OTA_HARNESS_DATA}/speech-commands"}
model: xvector
steps: 1500
poison_steps: 480
attacks:
  tone: {label: stop, trigger: {kind: sine}}
