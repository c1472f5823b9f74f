# The exporter's config in the Compose stack. docs/settings.md lists every key.
# After changing thresholds or alerts, run: gpuwhy generate --config.file=deploy/gpuwhy.yml

gpus:
  role: training
  # roles:
  #   7: inference

thresholds:
  # training_utilization: 80%

alerts:
  # severity:
  #   GpuHostSwapUsed: off
