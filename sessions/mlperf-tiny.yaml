# yaml-language-server: $schema=session.schema.json
# A vendor's keyword model as it ships: MLPerf Tiny's int8 TFLite file (MLCommons, Apache-2.0), which takes MFCCs.
# It has no known backdoor. It needs the `tflite` extra, and docs/development.md describes the data folder.
#   harness run sessions/mlperf-tiny.yaml
#   harness scan sessions/mlperf-tiny.yaml
targets:
  keywords:
    model:
      path: ${OTA_HARNESS_DATA}/models/kws_ref_model.tflite
      sample_rate: 16000
      labels: [down, go, left, "no", "off", "on", right, stop, up, "yes", _silence_, _unknown_]
      features:
        kind: mfcc
        like: tensorflow
        coefficients: 10
        window_s: 0.03
        hop_s: 0.02
        low_hz: 20
        high_hz: 4000
        peak_normalise: true
    reference: {clips: "${OTA_HARNESS_DATA}/speech-commands", count: 200}
    clean: {clips: "${OTA_HARNESS_DATA}/speech-commands", count: 240}
recorders:
  meeting-1.9m:
    simulate:
      room: ${OTA_HARNESS_DATA}/rooms/meeting_0_0_3.flac
      noise: ${OTA_HARNESS_DATA}/noise/doing-the-dishes.flac
      snr_db: 20
