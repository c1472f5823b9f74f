# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-jobs
  interval: 1m
  rules:
  - record: gpu_workload:gpuwhy_gpu_bottleneck:unused
    expr: |
      max by (job, instance, gpu, uuid, workload) (gpuwhy_gpu_share_ratio{job="gpuwhy"})
      and on (job, instance, gpu, uuid) gpuwhy_gpu_bottleneck{job="gpuwhy", cause=~"idle|no_work"} == 1
      unless on (job, instance, gpu, uuid) gpuwhy_gpu_role_info{job="gpuwhy", workload_role="inference"}
  - alert: GpuJobHung
    expr: |
      label_replace(
      group by (job, workload, user) (
        workload:gpuwhy_rank_stalled_seconds:hung{job="gpuwhy"}
        or last_over_time(rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state!="gone"}[4m]) and on (job, workload) ALERTS{job="gpuwhy", alertname=~"GpuJobHung", alertstate="firing"}
      )
      or group by (job, instance, workload, user) (last_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause="hang", confidence!="low", workload!~"(slurm|pod|launch):.+"}[4m])),
      "workload_namespace", "$1", "workload", "(?:pod:([^/]+)/.+|.*)")
    for: 1m
    labels:
      severity: critical
      subsystem: software
      cause: hang
    annotations:
      summary: A job holds its GPUs and makes no progress.
      description: |-
        No rank of {{ or $labels.workload "a job" }}{{ with $labels.user }} of {{ . }}{{ end }}{{ with $labels.instance }} on {{ . }}{{ end }}
        {{- print }} has made progress{{ range printf `workload:gpuwhy_rank_stalled_seconds:hung{job=%q, workload=%q}` $labels.job (or $labels.workload "") | query }}
        {{- print }} for {{ .Value | humanizeDuration }}{{ end }}.{{ range printf `workload:gpuwhy_rank_stalled_seconds:odd{job=%q, workload=%q}` $labels.job (or $labels.workload "") | query }}
        {{- print }} All wait for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}, whose process {{ .Labels.pid }}
        {{- print }} {{ if eq .Labels.state "gone" }}has ended{{ else if eq .Labels.state "waiting" }}is on another line{{ else }}is {{ .Labels.state }}{{ end }}.{{ end }}
      action: '`gpuwhy job ID --prometheus URL`, or `gpuwhy diagnose` on the node, shows where the ranks stand. If they are stuck, restart the job from its last checkpoint.'
      jobs: |-
        {{ range printf `sum(last_over_time(gpuwhy_workload_gpu_lost_seconds_total{job=%q, workload=%q, instance=~%q}[1d])) / 3600` $labels.job (or $labels.workload "") (or (and (match "^(slurm|pod|launch):.+" (or $labels.workload "")) ".+") $labels.instance) | query }}
        {{- print }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has lost {{ printf "%.2f" .Value }} GPU-hours so far.{{ end }}
      report_url: |-
        {{ range printf `topk(1, workload:gpuwhy_rank_stalled_seconds:odd{job=%q, workload=%q} or on () rank:gpuwhy_rank_stalled_seconds:max{job=%q, workload=%q})` $labels.job (or $labels.workload "") $labels.job (or $labels.workload "") | query }}
        {{- print }}{{ if $labels.workload }}http://{{ .Labels.instance }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}{{ else }}{{ if $labels.instance }}{{ if $labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}{{ end }}{{ end }}
  - alert: GpuJobStraggler
    expr: |
      topk by (job, instance, gpu, workload) (1, sum by (job, instance, gpu, workload, uuid, cause, subsystem, rank) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", cause!~"straggler|collective|small_kernels|interconnect|hang"}
        * on (job, instance, gpu, workload) group_left (rank) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy", situation="slow_rank"}))
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: One rank holds up a whole job.
      description: The ranks of {{ $labels.workload }} wait for {{ with $labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ $labels.instance }}, GPU {{ $labels.gpu }}, which is held back
        by {{ $labels.cause }}.
      action: |-
        {{ range printf `topk(1, gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{instance=%q, gpu=%q, cause=%q})` $labels.instance $labels.gpu $labels.cause | query }}
        {{- print }}{{ range printf `finding:gpuwhy_finding_info:group{job=%q, finding=%q}` $labels.job (or .Labels.pattern .Labels.cause) | query }}
        {{- print }}{{ .Labels.fix }}{{ end }}{{ end }} `gpuwhy diagnose` on the node gives the evidence.
  - alert: GpuAllocatedIdle
    expr: |
      label_replace(
      ((gpu_workload:gpuwhy_gpu_bottleneck:unused{job="gpuwhy"} or (gpu_workload:gpuwhy_gpu_bottleneck:unused{job="gpuwhy"} offset 1m and on (job, workload) gpu_workload:gpuwhy_gpu_bottleneck:unused{job="gpuwhy"})) * on (job, instance, workload) group_left (user) topk by (job, instance, workload) (1, group by (job, instance, workload, user) (gpuwhy_workload_gpus{job="gpuwhy"}))
      or ignoring (user) (gpu_workload:gpuwhy_gpu_bottleneck:unused{job="gpuwhy"} or (gpu_workload:gpuwhy_gpu_bottleneck:unused{job="gpuwhy"} offset 1m and on (job, workload) gpu_workload:gpuwhy_gpu_bottleneck:unused{job="gpuwhy"}))),
      "workload_namespace", "$1", "workload", "(?:pod:([^/]+)/.+|.*)")
    for: 1h
    labels:
      severity: warning
      subsystem: software
      audience: owner
    annotations:
      summary: A GPU is taken but not used.
      description: '{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has held GPU {{ $labels.gpu }} of {{ $labels.instance }} for over 1h without using it.'
      action: |-
        {{ with printf `gpuwhy_gpu_verdict_info{job="gpuwhy", instance=%q, gpu=%q}` $labels.instance $labels.gpu | query }}{{ with first . }}{{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "allocated" }}Request fewer GPUs; end the job only if it does no other work.
        {{- else if eq $finding "paused" }}Unless its owner or the scheduler meant that, resume it (`kill -CONT PID`, `scontrol resume JOB` or `docker unpause CONTAINER`).
        {{- else if eq $finding "shm_full" }}Restart it with a larger /dev/shm (docker run --shm-size, or an emptyDir of medium Memory in a pod).
        {{- else if eq $finding "no_work" }}See whether the job is done or waits for input, and end it if it is.
        {{- else }}{{ end }}{{ end }}{{ end }}
      jobs: |-
        {{ range printf `sum(last_over_time(gpuwhy_workload_gpu_lost_seconds_total{job=%q, workload=%q, instance=~%q}[1d])) / 3600` $labels.job (or $labels.workload "") (or (and (match "^(slurm|pod|launch):.+" (or $labels.workload "")) ".+") $labels.instance) | query }}
        {{- print }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has lost {{ printf "%.2f" .Value }} GPU-hours so far.{{ end }}
      report_url: '{{ if $labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}'
