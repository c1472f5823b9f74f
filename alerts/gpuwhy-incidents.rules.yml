# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-incidents
  interval: 1m
  rules:
  - record: gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate
    expr: |
      max by (job, instance, gpu, uuid, workload, user, cause, subsystem, pattern, confidence, scope, resource) (
        (gpuwhy_gpu_finding_lost_seconds_total{job="gpuwhy"} - gpuwhy_gpu_finding_lost_seconds_total{job="gpuwhy"} offset 1m >= 0 or gpuwhy_gpu_finding_lost_seconds_total{job="gpuwhy"})
        and ignoring (gpu, uuid, workload, user, cause, subsystem, pattern, confidence, scope, resource) up{job="gpuwhy"} offset 1m == 1
      ) / 60 > 0
  - record: gpu_workload:gpuwhy_gpu_finding_lost_seconds:rate
    expr: |
      sum by (job, instance, workload, user, gpu) (label_replace(label_replace(
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", scope!="gpu"} unless gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause="hang", confidence!="low"},
        "task", "$1", "workload", "(.*)"), "workload", "$1", "workload", "(slurm:[0-9]+)_[0-9]+"))
  - record: gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate
    expr: |
      sum by (job, instance, resource, gpu, scope) (
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope!="job"}
        unless (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause="interconnect", scope="outage"} and on (job, workload) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy"})
      )
  - record: resource:gpuwhy_jobs:shared
    expr: |
      count by (job, instance, resource) (group by (job, instance, workload, resource, apart) (label_replace(label_replace(
        label_replace(label_replace(
        topk by (job, instance, gpu, resource) (1, sum by (job, instance, gpu, workload, scope, resource) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"}[570s]) / 10) >= 0.2),
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"),
        "apart", "$1", "node", "(.*)"), "apart", "", "workload", "(slurm|pod|launch):.+"))) >= 2
      or group by (job, instance, resource) (label_replace(label_replace(
        gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="outage"},
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
  - record: workload:gpuwhy_gpu_finding_lost_seconds:waits_explained
    expr: |
      group by (job, workload) (
        sum by (job, instance, workload, user, gpu, scope, resource) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope!="job"}[570s]) / 10) >= 0.2 / 2
        and on (job, resource) (resource:gpuwhy_jobs:shared{job="gpuwhy"} or gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"})
        or (workload_part:gpuwhy_rank_seconds:min_ratio{job="gpuwhy", part="lost"} < 0.1 unless on (job, workload) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy"})
      )
  - record: finding:gpuwhy_finding_info:group
    expr: |
      group by (job, finding, title, fix) (gpuwhy_finding_info{job="gpuwhy"})
  - record: instance_finding:gpuwhy_gpu_finding_lost_seconds:rate
    expr: |
      sum by (job, instance, finding) (label_replace(label_replace(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"}, "finding", "$1", "cause", "(.*)"), "finding", "$1", "pattern", "(.+)"))
  - alert: GpuHardwareSlowSevere
    expr: |
      (max by (job, instance, resource) (label_replace(label_replace(
        sum_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"}[1170s]) / 20 >= 0.2
        and max_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"}[570s] offset 10m) >= 0.2
        and gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"} >= 0.2,
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
      and max by (job, instance, resource) (label_replace(label_replace(
        sum by (job, instance, resource, gpu, scope) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu", confidence!="low"}[570s]) / 10),
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage")) >= 0.5)
      or (max by (job, instance, resource) (label_replace(label_replace(
        sum_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"}[1170s]) / 20 >= 0.2 / 2,
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
      and on (job, instance, resource) ALERTS{job="gpuwhy", alertname=~"GpuHardwareSlowSevere", alertstate="firing"})
    for: 0s
    labels:
      severity: critical
      subsystem: gpu
    annotations:
      summary: A node's GPUs lose time to their own hardware.
      description: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}GPU {{ range $place, $_ :=
        printf `sort_desc(topk(5, sum by (gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20)))` $of | query }}{{ if $place }}, {{
        end }}{{ .Labels.gpu }}{{ end }}{{ range printf `count(sum by (gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20)) - 5 > 0`
        $of | query }} and {{ .Value }} more{{ end }} of {{ $labels.instance }} lost up to {{ range printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope="gpu"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope="gpu"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }}. {{ range printf `topk(1, sum by (cause,
        pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}Bottleneck:
        {{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q, finding=%q}[1170s]))` $labels.job $finding | query }}{{ .Labels.title }}{{ end }} ({{ $finding }}).{{ end }}'
      action: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `topk(1, sum by
        (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}{{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q,
        finding=%q}[1170s]))` $labels.job (or .Labels.pattern .Labels.cause) | query }}{{ .Labels.fix }}{{ end }}{{ end }}'
      jobs: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope="gpu"}[86370s])) * 60 / 3600` $of | query }}It has cost {{ printf "%.2f" .Value }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope="gpu"}[86370s])) * 60 / 3600))` $of | query }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{
        end }}{{ range printf `count(sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[86370s])) * 60 / 3600) - 5 > 0` $of | query }} and {{ .Value
        }} more{{ end }}.{{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, instance=%q}` $labels.job (or $labels.instance "") | query }} All ranks of {{ .Labels.workload }} wait for {{ with
        .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}.{{ end }}'
      report_url: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `topk(1, sum
        by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}{{ if .Labels.workload }}http://{{ .Labels.instance
        }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}'
  - alert: GpuHardwareSlow
    expr: |
      (max by (job, instance, resource) (label_replace(label_replace(
        sum_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"}[1170s]) / 20 >= 0.2
        and max_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"}[570s] offset 10m) >= 0.2
        and gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"} >= 0.2,
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
      unless on (job, instance, resource) ALERTS{job="gpuwhy", alertname=~"GpuHardwareSlowSevere", alertstate="firing"})
      or (max by (job, instance, resource) (label_replace(label_replace(
        sum_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="gpu"}[1170s]) / 20 >= 0.2 / 2,
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
      and on (job, instance, resource) ALERTS{job="gpuwhy", alertname=~"GpuHardwareSlow", alertstate="firing"})
    for: 0s
    labels:
      severity: warning
      subsystem: gpu
    annotations:
      summary: A node's GPUs lose time to their own hardware.
      description: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}GPU {{ range $place, $_ :=
        printf `sort_desc(topk(5, sum by (gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20)))` $of | query }}{{ if $place }}, {{
        end }}{{ .Labels.gpu }}{{ end }}{{ range printf `count(sum by (gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20)) - 5 > 0`
        $of | query }} and {{ .Value }} more{{ end }} of {{ $labels.instance }} lost up to {{ range printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope="gpu"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope="gpu"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }}. {{ range printf `topk(1, sum by (cause,
        pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}Bottleneck:
        {{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q, finding=%q}[1170s]))` $labels.job $finding | query }}{{ .Labels.title }}{{ end }} ({{ $finding }}).{{ end }}'
      action: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `topk(1, sum by
        (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}{{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q,
        finding=%q}[1170s]))` $labels.job (or .Labels.pattern .Labels.cause) | query }}{{ .Labels.fix }}{{ end }}{{ end }}'
      jobs: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope="gpu"}[86370s])) * 60 / 3600` $of | query }}It has cost {{ printf "%.2f" .Value }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope="gpu"}[86370s])) * 60 / 3600))` $of | query }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{
        end }}{{ range printf `count(sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[86370s])) * 60 / 3600) - 5 > 0` $of | query }} and {{ .Value
        }} more{{ end }}.{{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, instance=%q}` $labels.job (or $labels.instance "") | query }} All ranks of {{ .Labels.workload }} wait for {{ with
        .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}.{{ end }}'
      report_url: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `topk(1, sum
        by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}{{ if .Labels.workload }}http://{{ .Labels.instance
        }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}'
  - alert: GpuSharedResourceSlowSevere
    expr: |
      (max by (job, instance, resource) (label_replace(label_replace(
        sum_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"}[1170s]) / 20 >= 0.2
        and max_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"}[570s] offset 10m) >= 0.2
        and gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"} >= 0.2,
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
      and on (job, instance, resource) resource:gpuwhy_jobs:shared{job="gpuwhy"}
      and max by (job, instance, resource) (label_replace(label_replace(
        sum by (job, instance, resource, gpu, scope) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage", confidence!="low"}[570s]) / 10),
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage")) >= 0.5)
      or (max by (job, instance, resource) (label_replace(label_replace(
        sum_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"}[1170s]) / 20 >= 0.2 / 2,
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
      and on (job, instance, resource) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlowSevere", alertstate="firing"})
    for: 0s
    labels:
      severity: critical
      subsystem: shared
    annotations:
      summary: Jobs lose time to something that they share.
      description: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}GPUs on {{ range $place, $_
        := printf `sort_desc(topk(5, sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20)))` $of | query
        }}{{ if $place }}, {{ end }}{{ .Labels.instance }}{{ end }}{{ range printf `count(sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s])
        / 20)) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }} lost up to {{ range printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope=~"node|cluster|outage"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope=~"node|cluster|outage"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }} to {{ $labels.resource
        }}. {{ range printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of
        | query }}{{ $finding := or .Labels.pattern .Labels.cause }}Bottleneck: {{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q, finding=%q}[1170s]))` $labels.job $finding
        | query }}{{ .Labels.title }}{{ end }} ({{ $finding }}).{{ end }}'
      action: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}{{ if eq $finding "swap" }}Find the job that has filled the RAM, and give its next run a memory limit.
        {{- else if eq $finding "remote_mount" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.
        {{- else if eq $finding "small_files" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.
        {{- else if eq $finding "packet_loss" }}Find the lossy hop with `mtr`, and check the switches that these nodes share.
        {{- else if eq $finding "slow_device" }}Find what loads {{ $labels.resource }} with `pidstat -d 5 1`, and move that elsewhere.
        {{- else if eq $finding "network" }}Spread the jobs that fill {{ $labels.resource }} over nodes.
        {{- else if eq $finding "remote_data" }}Spread the jobs that fill {{ $labels.resource }} over nodes.
        {{- else if eq $finding "interconnect" }}Check the cables and the switch that these nodes share, and on RoCE the PFC and ECN settings.
        {{- else }}{{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q, finding=%q}[1170s]))` $labels.job $finding | query }}{{ .Labels.fix }}{{ end }}{{ end }}{{ end }}
      jobs: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope=~"node|cluster|outage"}[86370s])) * 60 / 3600` $of | query }}It has cost {{ printf "%.2f" .Value }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload,
        user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[86370s])) * 60 / 3600))` $of | query }}{{ if $place }}, {{ end }}{{ or .Labels.workload
        "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range printf `count(sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope=~"node|cluster|outage"}[86370s])) * 60 / 3600) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }}.{{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, instance=%q}` $labels.job
        (or $labels.instance "") | query }} All ranks of {{ .Labels.workload }} wait for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu
        }}.{{ end }}'
      report_url: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `topk(1, sum
        by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}{{ if .Labels.workload
        }}http://{{ .Labels.instance }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}'
  - alert: GpuSharedResourceSlow
    expr: |
      (max by (job, instance, resource) (label_replace(label_replace(
        sum_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"}[1170s]) / 20 >= 0.2
        and max_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"}[570s] offset 10m) >= 0.2
        and gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"} >= 0.2,
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
      and on (job, instance, resource) resource:gpuwhy_jobs:shared{job="gpuwhy"}
      unless on (job, instance, resource) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlowSevere", alertstate="firing"})
      or (max by (job, instance, resource) (label_replace(label_replace(
        sum_over_time(gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"}[1170s]) / 20 >= 0.2 / 2,
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
      and on (job, instance, resource) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlow", alertstate="firing"})
    for: 0s
    labels:
      severity: warning
      subsystem: shared
    annotations:
      summary: Jobs lose time to something that they share.
      description: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}GPUs on {{ range $place, $_
        := printf `sort_desc(topk(5, sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20)))` $of | query
        }}{{ if $place }}, {{ end }}{{ .Labels.instance }}{{ end }}{{ range printf `count(sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s])
        / 20)) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }} lost up to {{ range printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope=~"node|cluster|outage"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope=~"node|cluster|outage"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }} to {{ $labels.resource
        }}. {{ range printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of
        | query }}{{ $finding := or .Labels.pattern .Labels.cause }}Bottleneck: {{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q, finding=%q}[1170s]))` $labels.job $finding
        | query }}{{ .Labels.title }}{{ end }} ({{ $finding }}).{{ end }}'
      action: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}{{ if eq $finding "swap" }}Find the job that has filled the RAM, and give its next run a memory limit.
        {{- else if eq $finding "remote_mount" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.
        {{- else if eq $finding "small_files" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.
        {{- else if eq $finding "packet_loss" }}Find the lossy hop with `mtr`, and check the switches that these nodes share.
        {{- else if eq $finding "slow_device" }}Find what loads {{ $labels.resource }} with `pidstat -d 5 1`, and move that elsewhere.
        {{- else if eq $finding "network" }}Spread the jobs that fill {{ $labels.resource }} over nodes.
        {{- else if eq $finding "remote_data" }}Spread the jobs that fill {{ $labels.resource }} over nodes.
        {{- else if eq $finding "interconnect" }}Check the cables and the switch that these nodes share, and on RoCE the PFC and ECN settings.
        {{- else }}{{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q, finding=%q}[1170s]))` $labels.job $finding | query }}{{ .Labels.fix }}{{ end }}{{ end }}{{ end }}
      jobs: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope=~"node|cluster|outage"}[86370s])) * 60 / 3600` $of | query }}It has cost {{ printf "%.2f" .Value }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload,
        user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[86370s])) * 60 / 3600))` $of | query }}{{ if $place }}, {{ end }}{{ or .Labels.workload
        "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range printf `count(sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        scope=~"node|cluster|outage"}[86370s])) * 60 / 3600) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }}.{{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, instance=%q}` $labels.job
        (or $labels.instance "") | query }} All ranks of {{ .Labels.workload }} wait for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu
        }}.{{ end }}'
      report_url: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{ range printf `topk(1, sum
        by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}{{ if .Labels.workload
        }}http://{{ .Labels.instance }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}'
  - alert: GpuJobLosingTime
    expr: |
      label_replace(
      (max by (job, instance, workload, user) (label_replace(label_replace(
        sum_over_time(gpu_workload:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"}[1170s]) / 20 >= 0.2
        and max_over_time(gpu_workload:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"}[570s] offset 10m) >= 0.2
        and sum by (job, instance, workload, user, gpu) (label_replace(label_replace(
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", scope!="gpu"} unless gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause="hang", confidence!="low"}
        unless on (job, resource) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlow(Severe)?", alertstate="firing", instance=""}
        unless on (job, instance, resource) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlow(Severe)?", alertstate="firing"}
        unless on (job, workload) workload:gpuwhy_rank_stalled_seconds:hung{job="gpuwhy"}
        unless on (job, workload) ALERTS{job="gpuwhy", alertname=~"GpuJobHung", alertstate="firing"}
        unless (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause="collective"} and on (job, workload) workload:gpuwhy_gpu_finding_lost_seconds:waits_explained{job="gpuwhy"}),
        "task", "$1", "workload", "(.*)"), "workload", "$1", "workload", "(slurm:[0-9]+)_[0-9]+")) >= 0.2,
        "node", "$1", "instance", "(.*)"), "instance", "", "workload", "(slurm|pod|launch):.+")))
      or (max by (job, instance, workload, user) (label_replace(label_replace(
        sum_over_time(gpu_workload:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"}[1170s]) / 20 >= 0.2 / 2,
        "node", "$1", "instance", "(.*)"), "instance", "", "workload", "(slurm|pod|launch):.+"))
      and on (job, instance, workload, user) ALERTS{job="gpuwhy", alertname=~"GpuJobLosingTime", alertstate="firing"}),
      "workload_namespace", "$1", "workload", "(?:pod:([^/]+)/.+|.*)")
    for: 0s
    labels:
      severity: warning
      subsystem: job
      audience: owner
    annotations:
      summary: A job keeps losing GPU time to its own code or limits.
      description: '{{ $of := printf "job=%q, workload=%q" $labels.job (or $labels.workload "") }}{{ if match "^slurm:[0-9]+$" (or $labels.workload "") }}{{ if not (printf `count(last_over_time(gpuwhy_workload_gpus{%s}[1h]))`
        $of | query) }}{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $labels.workload }}{{ end }}{{ end }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{
        range printf `workload:gpuwhy_rank_seconds:culprit{%[1]s, workload!~"slurm:.+_.+"}` $of | query }}{{ if eq .Labels.situation "lone_rank" }}{{ or $labels.workload "A job" }}{{ with $labels.user }}
        of {{ . }}{{ end }} lost {{ range printf `round(100 * workload:gpuwhy_rank_seconds:lost_ratio{%[1]s})` $of | query }}{{ .Value }}%{{ end }} of {{ range printf `workload:gpuwhy_ranks:count{%[1]s}`
        $of | query }}{{ .Value }}{{ end }} GPUs in the last 10m. All wait while {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}, works
        alone.{{ else }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} lost {{ range printf `round(100 * workload:gpuwhy_rank_seconds:lost_ratio{%[1]s})` $of | query }}{{ .Value
        }}%{{ end }} of {{ range printf `workload:gpuwhy_ranks:count{%[1]s}` $of | query }}{{ .Value }}{{ end }} GPUs in the last 10m. All wait for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{
        end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}.{{ $job := $of }}{{ $of = printf "%s, instance=%q, gpu=%q" $of .Labels.instance .Labels.gpu }} {{ range printf `topk(1, sum by (cause,
        pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern
        .Labels.cause }}Bottleneck: {{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q, finding=%q}[1170s]))` $labels.job $finding | query }}{{ .Labels.title }}{{ end }} ({{
        $finding }}).{{ end }}{{ $of = $job }}{{ range printf `ceil(10 + 11 / (1 / (workload:gpuwhy_rank_seconds:lost_ratio{%[1]s} > 0 <= 0.98) - 1) - 0.005) / 10` $of | query }} Up to {{ .Value }} times
        faster.{{ end }}{{ end }}{{ else }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has GPUs on {{ range $place, $_ := printf `sort_desc(topk(5, sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20)))` $of | query }}{{ if $place }}, {{ end }}{{ .Labels.instance }}{{ end }}{{ range printf `count(sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20)) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }} that lost up to {{ range printf `topk(1, label_replace(round(100 * clamp_max(max(sum
        by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, subsystem!="none", scope!="gpu"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100
        * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, subsystem!="none", scope!="gpu"}[1170s]) / 20)) or vector(0), 1)), "period", "20m",
        "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }}. {{ range printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}Bottleneck: {{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q,
        finding=%q}[1170s]))` $labels.job $finding | query }}{{ .Labels.title }}{{ end }} ({{ $finding }}).{{ end }}{{ end }}'
      action: '{{ $of := printf "job=%q, workload=%q" $labels.job (or $labels.workload "") }}{{ if match "^slurm:[0-9]+$" (or $labels.workload "") }}{{ if not (printf `count(last_over_time(gpuwhy_workload_gpus{%s}[1h]))`
        $of | query) }}{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $labels.workload }}{{ end }}{{ end }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{
        range printf `workload:gpuwhy_rank_seconds:culprit{%[1]s, workload!~"slurm:.+_.+"}` $of | query }}{{ if eq .Labels.situation "lone_rank" }}Spread what that rank does alone, such as an evaluation,
        over all ranks; no two may write the same file or count the same sample.{{ else }}{{ $of = printf "%s, instance=%q, gpu=%q" $of .Labels.instance .Labels.gpu }}{{ range printf `topk(1, sum by (cause,
        pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20))` $of | query }}{{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q,
        finding=%q}[1170s]))` $labels.job (or .Labels.pattern .Labels.cause) | query }}{{ .Labels.fix }}{{ end }}{{ end }}{{ end }}{{ else }}{{ range printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20))` $of | query }}{{ range printf `topk(1, last_over_time(finding:gpuwhy_finding_info:group{job=%q, finding=%q}[1170s]))` $labels.job
        (or .Labels.pattern .Labels.cause) | query }}{{ .Labels.fix }}{{ end }}{{ end }}{{ end }}'
      jobs: '{{ $of := printf "job=%q, workload=%q" $labels.job (or $labels.workload "") }}{{ if match "^slurm:[0-9]+$" (or $labels.workload "") }}{{ if not (printf `count(last_over_time(gpuwhy_workload_gpus{%s}[1h]))`
        $of | query) }}{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $labels.workload }}{{ end }}{{ end }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{
        range printf `sum(last_over_time(gpuwhy_workload_gpu_lost_seconds_total{%[1]s}[1d])) / 3600 or sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, subsystem!="none",
        scope!="gpu"}[86370s])) * 60 / 3600` $of | query }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has lost {{ printf "%.2f" .Value }} GPU-hours so far.{{ end }}'
      report_url: '{{ $of := printf "job=%q, workload=%q" $labels.job (or $labels.workload "") }}{{ if match "^slurm:[0-9]+$" (or $labels.workload "") }}{{ if not (printf `count(last_over_time(gpuwhy_workload_gpus{%s}[1h]))`
        $of | query) }}{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $labels.workload }}{{ end }}{{ end }}{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}{{
        range printf `workload:gpuwhy_rank_seconds:culprit{%[1]s, workload!~"slurm:.+_.+"}` $of | query }}{{ if eq .Labels.situation "lone_rank" }}{{ if $labels.workload }}http://{{ .Labels.instance }}{{
        if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}{{ else }}{{ if $labels.workload }}http://{{ .Labels.instance }}{{ if not (match ":[0-9]+$"
        .Labels.instance) }}:19473{{ end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}{{ end }}{{ else }}{{ range printf `topk(1, sum by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20))` $of | query }}{{ if $labels.workload }}http://{{ .Labels.instance }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{
        end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}{{ end }}{{ end }}'
