# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-inference
  interval: 1m
  rules:
  - alert: GpuInferenceQueueGrowing
    expr: |
      (avg_over_time(gpuwhy_inference_queued_requests{job="gpuwhy"}[5m]) and gpuwhy_inference_queued_requests{job="gpuwhy"}) >= 10
      and (avg_over_time(gpuwhy_inference_queued_requests{job="gpuwhy"}[5m]) and gpuwhy_inference_queued_requests{job="gpuwhy"}) > avg_over_time(gpuwhy_inference_queued_requests{job="gpuwhy"}[5m] offset 5m)
    for: 10m
    labels:
      severity: warning
      subsystem: software
    annotations:
      summary: An inference server falls further and further behind.
      description: '{{ $labels.server }} on {{ $labels.instance }} has {{ $value | humanize }} requests waiting, and the queue keeps growing.'
      action: Add a replica, or see with `gpuwhy diagnose` what holds its GPUs back.
  - alert: GpuInferenceLatencyHigh
    expr: |
      (quantile_over_time(0.5, gpuwhy_inference_latency_seconds{job="gpuwhy", statistic="p99"}[5m]) and gpuwhy_inference_latency_seconds{job="gpuwhy", statistic="p99"})
      > on (job, instance, server) group_left () max by (job, instance, server) (gpuwhy_inference_objective_seconds{job="gpuwhy", measure="latency"})
    for: 10m
    labels:
      severity: warning
      subsystem: software
      measure: latency
    annotations:
      summary: An inference server misses its latency objective.
      description: One request in a hundred to {{ $labels.server }} on {{ $labels.instance }} waits {{ $value | humanizeDuration }} or more for its answer.
      action: With a queue, add a replica. Without one, look for long prompts and for preemptions.
  - alert: GpuInferenceLatencyHigh
    expr: |
      (quantile_over_time(0.5, gpuwhy_inference_time_to_first_token_seconds{job="gpuwhy", statistic="p99"}[5m]) and gpuwhy_inference_time_to_first_token_seconds{job="gpuwhy", statistic="p99"})
      > on (job, instance, server) group_left () max by (job, instance, server) (gpuwhy_inference_objective_seconds{job="gpuwhy", measure="first_token"})
    for: 10m
    labels:
      severity: warning
      subsystem: software
      measure: first_token
    annotations:
      summary: An inference server misses its latency objective.
      description: One request in a hundred to {{ $labels.server }} on {{ $labels.instance }} waits {{ $value | humanizeDuration }} or more for its first token.
      action: With a queue, add a replica. Without one, look for long prompts and for preemptions.
