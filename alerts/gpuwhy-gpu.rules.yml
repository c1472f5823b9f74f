# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-gpu
  interval: 1m
  rules:
  - record: gpu:gpuwhy_gpu_memory_saturation_ratio:filling
    expr: |
      max by (job, instance, gpu, uuid) (
        gpuwhy_gpu_memory_saturation_ratio{job="gpuwhy"} > 0.8
        and predict_linear(gpuwhy_gpu_memory_free_bytes{job="gpuwhy"}[5m], 1800) < 0
      )
  - alert: GpuUnderutilized
    expr: |
      (avg_over_time(gpuwhy_gpu_utilization_ratio{job="gpuwhy"}[5m]) and gpuwhy_gpu_utilization_ratio{job="gpuwhy"}) < 0.8
      and on (job, instance, gpu, uuid) (gpuwhy_gpu_processes{job="gpuwhy"} > 0 and gpuwhy_gpu_utilization_ratio{job="gpuwhy"}
        unless on (job, instance, gpu, uuid) gpuwhy_gpu_bottleneck{job="gpuwhy", cause="no_work"} == 1)
      and on (job, instance, gpu, uuid) gpuwhy_gpu_role_info{job="gpuwhy", workload_role="training"}
    for: 15m
    labels:
      severity: warning
      subsystem: gpu
      workload_role: training
    annotations:
      summary: A GPU that has work is often idle.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time; training should reach 80%.
      action: Run `gpuwhy diagnose` on the node, or open /api/v1/diagnosis on its exporter.
  - alert: GpuOverloaded
    expr: |
      (avg_over_time(gpuwhy_gpu_utilization_ratio{job="gpuwhy"}[5m]) and gpuwhy_gpu_utilization_ratio{job="gpuwhy"}) > 0.95
      and on (job, instance, gpu, uuid) gpuwhy_gpu_role_info{job="gpuwhy", workload_role="training"}
    for: 15m
    labels:
      severity: info
      subsystem: gpu
      workload_role: training
    annotations:
      summary: A GPU has no headroom left.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time, above the ideal training band of 80% to 95%.
      action: Nothing is wrong if the job is fast enough. Otherwise add GPUs or replicas.
  - alert: GpuUnderutilized
    expr: |
      (avg_over_time(gpuwhy_gpu_utilization_ratio{job="gpuwhy"}[5m]) and gpuwhy_gpu_utilization_ratio{job="gpuwhy"}) < 0.7
      and on (job, instance, gpu, uuid) (gpuwhy_gpu_processes{job="gpuwhy"} > 0 and gpuwhy_gpu_utilization_ratio{job="gpuwhy"}
        unless on (job, instance, gpu, uuid) gpuwhy_gpu_bottleneck{job="gpuwhy", cause="no_work"} == 1)
      and on (job, instance, gpu, uuid) gpuwhy_gpu_role_info{job="gpuwhy", workload_role="inference"}
    for: 15m
    labels:
      severity: warning
      subsystem: gpu
      workload_role: inference
    annotations:
      summary: A GPU that has work is often idle.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time; inference should reach 70%.
      action: Run `gpuwhy diagnose` on the node, or open /api/v1/diagnosis on its exporter.
  - alert: GpuOverloaded
    expr: |
      (avg_over_time(gpuwhy_gpu_utilization_ratio{job="gpuwhy"}[5m]) and gpuwhy_gpu_utilization_ratio{job="gpuwhy"}) > 0.9
      and on (job, instance, gpu, uuid) gpuwhy_gpu_role_info{job="gpuwhy", workload_role="inference"}
    for: 15m
    labels:
      severity: info
      subsystem: gpu
      workload_role: inference
    annotations:
      summary: A GPU has no headroom left.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time, above the ideal inference band of 70% to 90%.
      action: Nothing is wrong if the job is fast enough. Otherwise add GPUs or replicas.
  - alert: GpuMfuLow
    expr: |
      (max without (method) (avg_over_time(gpuwhy_gpu_mfu_ratio{job="gpuwhy"}[5m]) and gpuwhy_gpu_mfu_ratio{job="gpuwhy"})
        or (avg_over_time(gpuwhy_gpu_mfu_ceiling_ratio{job="gpuwhy"}[5m]) and gpuwhy_gpu_mfu_ceiling_ratio{job="gpuwhy"})) < 0.4
      and on (job, instance, gpu, uuid) (gpuwhy_gpu_processes{job="gpuwhy"} > 0 and gpuwhy_gpu_utilization_ratio{job="gpuwhy"}
        unless on (job, instance, gpu, uuid) gpuwhy_gpu_bottleneck{job="gpuwhy", cause="no_work"} == 1)
      and on (job, instance, gpu, uuid) gpuwhy_gpu_role_info{job="gpuwhy", workload_role="training"}
    for: 15m
    labels:
      severity: warning
      subsystem: gpu
    annotations:
      summary: A training GPU uses little of its peak FLOPS.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} has an MFU of {{ $value | humanizePercentage }}, below 40%. This is an estimate, or an upper bound on a GPU without tensor counters.{{
        range printf `topk(1, gpuwhy_gpu_peak_share_ratio{job="gpuwhy", instance=%q, uuid=%q, part!="tensor"})` $labels.instance $labels.uuid | query }} It loses {{ .Value | humanizePercentage }} of its
        peak to {{ if eq .Labels.part "idle" }}idle time{{ end }}{{ if eq .Labels.part "empty_sms" }}empty SMs{{ end }}{{ if eq .Labels.part "other_work" }}work outside the tensor cores{{ end }}{{ if eq
        .Labels.part "clock" }}a reduced clock{{ end }}.{{ end }}
      action: '`gpuwhy diagnose` on the node shows where the GPU''s peak goes, and the step that this calls for.'
  - alert: GpuMemoryHigh
    expr: |
      gpuwhy_gpu_memory_saturation_ratio{job="gpuwhy"} > 0.6
    for: 15m
    labels:
      severity: info
      subsystem: gpu
    annotations:
      summary: Much of a GPU's memory is in use.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} has {{ $value | humanizePercentage }} of its VRAM in use, above 60%.
      action: Check the headroom before raising the batch size or the sequence length.
  - alert: GpuMemorySaturated
    expr: |
      gpuwhy_gpu_memory_saturation_ratio{job="gpuwhy"} > 0.8
      unless on (job, instance, gpu, uuid) gpuwhy_gpu_role_info{job="gpuwhy", workload_role="inference"}
    for: 15m
    labels:
      severity: warning
      subsystem: gpu
    annotations:
      summary: A GPU's memory is nearly full.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} has {{ $value | humanizePercentage }} of its VRAM in use, above 80%.
      action: If the job runs out of memory, use activation checkpointing, or smaller batches with accumulation.
  - alert: GpuMemoryRunningOut
    expr: |
      label_replace(
      ((
        gpu:gpuwhy_gpu_memory_saturation_ratio:filling{job="gpuwhy"}
        * on (job, instance, gpu, uuid) group_left (workload) topk by (job, instance, gpu, uuid) (1, gpuwhy_gpu_share_ratio{job="gpuwhy"} == 1)
        or ignoring (workload) gpu:gpuwhy_gpu_memory_saturation_ratio:filling{job="gpuwhy"}
      ) * on (job, instance, workload) group_left (user) topk by (job, instance, workload) (1, group by (job, instance, workload, user) (gpuwhy_workload_gpus{job="gpuwhy"}))
      or ignoring (user) (
        gpu:gpuwhy_gpu_memory_saturation_ratio:filling{job="gpuwhy"}
        * on (job, instance, gpu, uuid) group_left (workload) topk by (job, instance, gpu, uuid) (1, gpuwhy_gpu_share_ratio{job="gpuwhy"} == 1)
        or ignoring (workload) gpu:gpuwhy_gpu_memory_saturation_ratio:filling{job="gpuwhy"}
      )),
      "workload_namespace", "$1", "workload", "(?:pod:([^/]+)/.+|.*)")
    for: 10m
    labels:
      severity: warning
      subsystem: gpu
      audience: owner
    annotations:
      summary: A GPU's memory is about to run out.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} has {{ $value | humanizePercentage }} of its VRAM in use, and at this rate runs out within 30m.
      action: Save a checkpoint now. Then look for tensors that are kept from step to step.
      jobs: |-
        {{ range printf `sum(last_over_time(gpuwhy_workload_gpu_lost_seconds_total{job=%q, workload=%q, instance=~%q}[1d])) / 3600` $labels.job (or $labels.workload "") (or (and (match "^(slurm|pod|launch):.+" (or $labels.workload "")) ".+") $labels.instance) | query }}
        {{- print }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has lost {{ printf "%.2f" .Value }} GPU-hours so far.{{ end }}
      report_url: '{{ if $labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}'
  - alert: GpuMemoryErrors
    expr: |
      gpuwhy_gpu_ecc_uncorrected_errors{job="gpuwhy"} > 0
    for: 1m
    labels:
      severity: critical
      subsystem: gpu
      kind: uncorrected
    annotations:
      summary: A GPU's memory has errors.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} has had {{ $value }} uncorrected memory error(s) since its last reset.
      action: Drain the node and reset the GPU. If errors return, have it replaced.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuMemoryErrors
    expr: |
      increase(gpuwhy_gpu_ecc_errors_total{job="gpuwhy", kind="corrected"}[1h]) > 100
    for: 15m
    labels:
      severity: warning
      subsystem: gpu
      kind: corrected
    annotations:
      summary: A GPU's memory has errors.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} corrected {{ $value | humanize }} memory errors in an hour, above 100.
      action: No data was lost. Check `nvidia-smi -q -d ECC,ROW_REMAPPER` and plan a service.
