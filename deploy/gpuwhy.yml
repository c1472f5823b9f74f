# The exporter's config in the Compose stack. docs/settings.md lists every key.
# docs/deployment.md says how to apply a change.

gpus:
  role: training
  # roles:
  #   7: inference

thresholds:
  # training_utilization: 80%

alerts:
  # severity:
  #   GpuHostSwapUsed: off
