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
      sum by (job, instance, resource, gpu, scope) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope!="job"})
  - record: resource:gpuwhy_jobs:shared
    expr: |
      count by (job, instance, resource) (group by (job, instance, workload, resource, apart) (label_replace(label_replace(
        label_replace(label_replace(
        topk by (job, instance, gpu, resource) (1, sum by (job, instance, gpu, workload, scope, resource) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope=~"node|cluster|outage"}[570s]) / 10) >= 0.2),
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"),
        "apart", "$1", "node", "(.*)"), "apart", "", "workload", "(slurm|pod):.+"))) >= 2
      or group by (job, instance, resource) (label_replace(label_replace(
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope="outage"},
        "node", "$1", "instance", "(.*)"), "instance", "", "scope", "cluster|outage"))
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
      description: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}GPU {{ range $place, $_ := printf `sort_desc(topk(5, sum by (gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[1170s]) / 20)))` $of | query }}{{ if $place }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ range $place, $_ := printf `count(sum by (gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[1170s]) / 20)) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }} of {{ $labels.instance }} lost up to {{ range $place, $_ := printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }}. {{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}Bottleneck: {{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "thermal" }}a GPU that is too hot{{ end }}
        {{- if eq $finding "power" }}the GPU's power limit{{ end }}
        {{- if eq $finding "clock" }}a low GPU clock{{ end }}
        {{- if eq $finding "interconnect" }}the links between GPUs{{ end }}
        {{- if eq $finding "degraded_link" }}copies over PCIe, on a degraded link{{ end }}
        {{- print }} ({{ $finding }}).{{ end }}
      action: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "thermal" }}Check the GPU's cooling.{{ end }}
        {{- if eq $finding "power" }}Check the GPU's power limit and the power supplies.{{ end }}
        {{- if eq $finding "clock" }}Reset the GPU's clock settings, or else drain the node and power it off and on.{{ end }}
        {{- if eq $finding "interconnect" }}Check the RDMA and NVLink counters of the job's nodes.{{ end }}
        {{- if eq $finding "degraded_link" }}Drain the node and power it off, then reseat the card and its riser.{{ end }}
        {{- print }}{{ end }}
      jobs: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place, $_
        := printf `sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[86370s])) * 60 / 3600` $of | query }}It has cost {{ printf "%.2f" .Value }} GPU-hours so
        far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[86370s])) * 60 / 3600))`
        $of | query }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range $place, $_ := printf
        `count(sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[86370s])) * 60 / 3600) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }}.'
      report_url: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place,
        $_ := printf `topk(1, sum by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[1170s]) / 20))` $of | query }}{{ if .Labels.workload }}http://{{
        .Labels.instance }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}'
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
      description: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}GPU {{ range $place, $_ := printf `sort_desc(topk(5, sum by (gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[1170s]) / 20)))` $of | query }}{{ if $place }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ range $place, $_ := printf `count(sum by (gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[1170s]) / 20)) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }} of {{ $labels.instance }} lost up to {{ range $place, $_ := printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }}. {{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}Bottleneck: {{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "thermal" }}a GPU that is too hot{{ end }}
        {{- if eq $finding "power" }}the GPU's power limit{{ end }}
        {{- if eq $finding "clock" }}a low GPU clock{{ end }}
        {{- if eq $finding "interconnect" }}the links between GPUs{{ end }}
        {{- if eq $finding "degraded_link" }}copies over PCIe, on a degraded link{{ end }}
        {{- print }} ({{ $finding }}).{{ end }}
      action: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope="gpu"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "thermal" }}Check the GPU's cooling.{{ end }}
        {{- if eq $finding "power" }}Check the GPU's power limit and the power supplies.{{ end }}
        {{- if eq $finding "clock" }}Reset the GPU's clock settings, or else drain the node and power it off and on.{{ end }}
        {{- if eq $finding "interconnect" }}Check the RDMA and NVLink counters of the job's nodes.{{ end }}
        {{- if eq $finding "degraded_link" }}Drain the node and power it off, then reseat the card and its riser.{{ end }}
        {{- print }}{{ end }}
      jobs: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place, $_
        := printf `sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[86370s])) * 60 / 3600` $of | query }}It has cost {{ printf "%.2f" .Value }} GPU-hours so
        far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[86370s])) * 60 / 3600))`
        $of | query }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range $place, $_ := printf
        `count(sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[86370s])) * 60 / 3600) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }}.'
      report_url: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place,
        $_ := printf `topk(1, sum by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope="gpu"}[1170s]) / 20))` $of | query }}{{ if .Labels.workload }}http://{{
        .Labels.instance }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}'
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
      description: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}GPUs on {{ range $place, $_ := printf `sort_desc(topk(5, sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[1170s]) / 20)))` $of | query }}{{ if $place }}, {{ end }}{{ .Labels.instance }}{{ end }}{{ range $place, $_ := printf `count(sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[1170s]) / 20)) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }} lost up to {{ range $place, $_ := printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }} to {{ $labels.resource }}. {{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}Bottleneck: {{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "swap" }}swapping{{ end }}
        {{- if eq $finding "remote_mount" }}storage I/O, on a remote file system{{ end }}
        {{- if eq $finding "small_files" }}storage I/O, of many small files{{ end }}
        {{- if eq $finding "packet_loss" }}network, losing packets{{ end }}
        {{- if eq $finding "slow_device" }}storage I/O, on a slow or crowded device{{ end }}
        {{- if eq $finding "network" }}waiting for the network{{ end }}
        {{- if eq $finding "remote_data" }}network, in fetching the data{{ end }}
        {{- if eq $finding "interconnect" }}the links between GPUs{{ end }}
        {{- print }} ({{ $finding }}).{{ end }}
      action: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "swap" }}Find the job that has filled the RAM, and give its next run a memory limit.{{ end }}
        {{- if eq $finding "remote_mount" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.{{ end }}
        {{- if eq $finding "small_files" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.{{ end }}
        {{- if eq $finding "packet_loss" }}Find the lossy hop with `mtr`, and check the switches that these nodes share.{{ end }}
        {{- if eq $finding "slow_device" }}Find what loads {{ $labels.resource }} with `pidstat -d 5 1`, and move that elsewhere.{{ end }}
        {{- if eq $finding "network" }}Spread the jobs that fill {{ $labels.resource }} over nodes.{{ end }}
        {{- if eq $finding "remote_data" }}Spread the jobs that fill {{ $labels.resource }} over nodes.{{ end }}
        {{- if eq $finding "interconnect" }}Check the cables and the switch that these nodes share, and on RoCE the PFC and ECN settings.{{ end }}
        {{- print }}{{ end }}
      jobs: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place, $_
        := printf `sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[86370s])) * 60 / 3600` $of | query }}It has cost {{ printf "%.2f" .Value
        }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[86370s]))
        * 60 / 3600))` $of | query }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range $place,
        $_ := printf `count(sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[86370s])) * 60 / 3600) - 5 > 0` $of | query }} and
        {{ .Value }} more{{ end }}.'
      report_url: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place,
        $_ := printf `topk(1, sum by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}{{ if .Labels.workload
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
      description: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}GPUs on {{ range $place, $_ := printf `sort_desc(topk(5, sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[1170s]) / 20)))` $of | query }}{{ if $place }}, {{ end }}{{ .Labels.instance }}{{ end }}{{ range $place, $_ := printf `count(sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[1170s]) / 20)) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }} lost up to {{ range $place, $_ := printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }} to {{ $labels.resource }}. {{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}Bottleneck: {{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "swap" }}swapping{{ end }}
        {{- if eq $finding "remote_mount" }}storage I/O, on a remote file system{{ end }}
        {{- if eq $finding "small_files" }}storage I/O, of many small files{{ end }}
        {{- if eq $finding "packet_loss" }}network, losing packets{{ end }}
        {{- if eq $finding "slow_device" }}storage I/O, on a slow or crowded device{{ end }}
        {{- if eq $finding "network" }}waiting for the network{{ end }}
        {{- if eq $finding "remote_data" }}network, in fetching the data{{ end }}
        {{- if eq $finding "interconnect" }}the links between GPUs{{ end }}
        {{- print }} ({{ $finding }}).{{ end }}
      action: |-
        {{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "swap" }}Find the job that has filled the RAM, and give its next run a memory limit.{{ end }}
        {{- if eq $finding "remote_mount" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.{{ end }}
        {{- if eq $finding "small_files" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.{{ end }}
        {{- if eq $finding "packet_loss" }}Find the lossy hop with `mtr`, and check the switches that these nodes share.{{ end }}
        {{- if eq $finding "slow_device" }}Find what loads {{ $labels.resource }} with `pidstat -d 5 1`, and move that elsewhere.{{ end }}
        {{- if eq $finding "network" }}Spread the jobs that fill {{ $labels.resource }} over nodes.{{ end }}
        {{- if eq $finding "remote_data" }}Spread the jobs that fill {{ $labels.resource }} over nodes.{{ end }}
        {{- if eq $finding "interconnect" }}Check the cables and the switch that these nodes share, and on RoCE the PFC and ECN settings.{{ end }}
        {{- print }}{{ end }}
      jobs: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place, $_
        := printf `sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[86370s])) * 60 / 3600` $of | query }}It has cost {{ printf "%.2f" .Value
        }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[86370s]))
        * 60 / 3600))` $of | query }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range $place,
        $_ := printf `count(sum by (workload, user) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[86370s])) * 60 / 3600) - 5 > 0` $of | query }} and
        {{ .Value }} more{{ end }}.'
      report_url: '{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}{{ if $labels.instance }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ range $place,
        $_ := printf `topk(1, sum by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, scope=~"node|cluster|outage"}[1170s]) / 20))` $of | query }}{{ if .Labels.workload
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
        unless on (job, instance, resource) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlow(Severe)?", alertstate="firing"},
        "task", "$1", "workload", "(.*)"), "workload", "$1", "workload", "(slurm:[0-9]+)_[0-9]+")) >= 0.2,
        "node", "$1", "instance", "(.*)"), "instance", "", "workload", "(slurm|pod):.+")))
      or (max by (job, instance, workload, user) (label_replace(label_replace(
        sum_over_time(gpu_workload:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"}[1170s]) / 20 >= 0.2 / 2,
        "node", "$1", "instance", "(.*)"), "instance", "", "workload", "(slurm|pod):.+"))
      and on (job, instance, workload, user) ALERTS{job="gpuwhy", alertname=~"GpuJobLosingTime", alertstate="firing"}),
      "workload_namespace", "$1", "workload", "(?:pod:([^/]+)/.+|.*)")
    for: 0s
    labels:
      severity: warning
      subsystem: job
      audience: owner
    annotations:
      summary: A job keeps losing GPU time to its own code or limits.
      description: |-
        {{ $job := or $labels.workload "" }}{{ $of := printf "job=%q, workload=%q" $labels.job $job }}{{ if not (match "^(slurm|pod):.+" $job) }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ if match "^slurm:[0-9]+$" $job }}{{ if printf "count(last_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job=%q, workload=~`%s_[0-9]+`}[1d]))" $labels.job $job | query }}{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $job }}{{ end }}{{ end }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has GPUs on {{ range $place, $_ := printf `sort_desc(topk(5, sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, subsystem!="none", scope!="gpu"}[1170s]) / 20)))` $of | query }}{{ if $place }}, {{ end }}{{ .Labels.instance }}{{ end }}{{ range $place, $_ := printf `count(sum by (instance) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, subsystem!="none", scope!="gpu"}[1170s]) / 20)) - 5 > 0` $of | query }} and {{ .Value }} more{{ end }} that lost up to {{ range $place, $_ := printf `topk(1, label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, subsystem!="none", scope!="gpu"}[570s]) / 10)) or vector(0), 1)), "period", "10m", "", "") + 0.1 or label_replace(round(100 * clamp_max(max(sum by (instance, gpu) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, subsystem!="none", scope!="gpu"}[1170s]) / 20)) or vector(0), 1)), "period", "20m", "", ""))` $of | query }}{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}{{ end }}. {{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20))` $of | query }}Bottleneck: {{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "none" }}no bottleneck{{ end }}
        {{- if eq $finding "idle" }}allocated, but no process on the GPU{{ end }}
        {{- if eq $finding "no_work" }}a process that is paused or has no work{{ end }}
        {{- if eq $finding "unknown" }}a cause that gpuwhy could not tell{{ end }}
        {{- if eq $finding "cpu_loader" }}the data loader's CPU work{{ end }}
        {{- if eq $finding "cpu_main" }}the main thread's CPU work{{ end }}
        {{- if eq $finding "cpu_quota" }}the job's CPU quota{{ end }}
        {{- if eq $finding "cpu_affinity" }}too few CPU cores{{ end }}
        {{- if eq $finding "cpu_contention" }}other processes on its CPUs{{ end }}
        {{- if eq $finding "swap" }}swapping{{ end }}
        {{- if eq $finding "memory_pressure" }}too little RAM{{ end }}
        {{- if eq $finding "storage_read" }}reading from storage{{ end }}
        {{- if eq $finding "storage_write" }}writing to storage{{ end }}
        {{- if eq $finding "network" }}waiting for the network{{ end }}
        {{- if eq $finding "interconnect" }}the links between GPUs{{ end }}
        {{- if eq $finding "thermal" }}a GPU that is too hot{{ end }}
        {{- if eq $finding "power" }}the GPU's power limit{{ end }}
        {{- if eq $finding "pcie" }}copies to and from the GPU{{ end }}
        {{- if eq $finding "vram_bandwidth" }}VRAM bandwidth{{ end }}
        {{- if eq $finding "vram_capacity" }}too little VRAM{{ end }}
        {{- if eq $finding "small_kernels" }}kernels too small for the GPU{{ end }}
        {{- if eq $finding "no_tensor_cores" }}math without the tensor cores{{ end }}
        {{- if eq $finding "straggler" }}waiting for a slower GPU of the job{{ end }}
        {{- if eq $finding "hang" }}a hang{{ end }}
        {{- if eq $finding "application" }}sleeps and locks in the program{{ end }}
        {{- if eq $finding "clock" }}a low GPU clock{{ end }}
        {{- if eq $finding "starting" }}starting up{{ end }}
        {{- if eq $finding "launch_overhead" }}CPU, in launching many tiny kernels{{ end }}
        {{- if eq $finding "loading_in_main" }}CPU, in loading data on the thread that drives the GPU{{ end }}
        {{- if eq $finding "host_sync" }}CPU, in fetching many small results from the GPU{{ end }}
        {{- if eq $finding "garbage_collection" }}garbage collection in the training loop{{ end }}
        {{- if eq $finding "host_compute" }}CPU, in computing on the host while the GPU waits{{ end }}
        {{- if eq $finding "allocator_churn" }}CPU, in freeing VRAM and allocating it again{{ end }}
        {{- if eq $finding "compiling" }}CPU, in compiling kernels again and again{{ end }}
        {{- if eq $finding "few_workers" }}CPU, in the data loader{{ end }}
        {{- if eq $finding "no_free_cores" }}CPU, in the data loader{{ end }}
        {{- if eq $finding "worker_restarts" }}CPU, in the data loader, whose workers are often replaced{{ end }}
        {{- if eq $finding "loader_threads" }}CPU, in the data loader, whose threads share one core{{ end }}
        {{- if eq $finding "thread_pools" }}CPU, in the data loader, whose thread pools crowd each other{{ end }}
        {{- if eq $finding "decoder_processes" }}CPU, in the data loader, which starts a process for each sample{{ end }}
        {{- if eq $finding "kernel_time" }}CPU, in the data loader, whose time is mostly the Linux kernel's{{ end }}
        {{- if eq $finding "split_model" }}the model is split over GPUs that wait for each other{{ end }}
        {{- if eq $finding "io_limit" }}storage I/O, held by an I/O limit{{ end }}
        {{- if eq $finding "slow_device" }}storage I/O, on a slow or crowded device{{ end }}
        {{- if eq $finding "small_files" }}storage I/O, of many small files{{ end }}
        {{- if eq $finding "remote_mount" }}storage I/O, on a remote file system{{ end }}
        {{- if eq $finding "checkpoint" }}saving checkpoints{{ end }}
        {{- if eq $finding "remote_data" }}network, in fetching the data{{ end }}
        {{- if eq $finding "blocking_call" }}network, a blocking call in the loop{{ end }}
        {{- if eq $finding "packet_loss" }}network, losing packets{{ end }}
        {{- if eq $finding "pageable_copies" }}copies over PCIe, from memory that is not pinned{{ end }}
        {{- if eq $finding "serial_copies" }}copies over PCIe, during which the GPU does not compute{{ end }}
        {{- if eq $finding "degraded_link" }}copies over PCIe, on a degraded link{{ end }}
        {{- if eq $finding "sleep" }}the application sleeps{{ end }}
        {{- if eq $finding "lock" }}the application waits on a lock or a queue{{ end }}
        {{- if eq $finding "shm_full" }}the loader has stopped, and /dev/shm is full{{ end }}
        {{- if eq $finding "paused" }}the job is paused{{ end }}
        {{- if eq $finding "allocated" }}the GPU is allocated, but no process uses it{{ end }}
        {{- if eq $finding "left_vram" }}no job uses the GPU, but its VRAM is still held{{ end }}
        {{- if eq $finding "shared_gpu" }}the GPU is fed, but processes take turns on it{{ end }}
        {{- if eq $finding "light_load" }}a lightly loaded server{{ end }}
        {{- if eq $finding "gpu_full" }}requests queue for a GPU that is fully used{{ end }}
        {{- if eq $finding "kv_cache_full" }}VRAM capacity: the KV cache is full{{ end }}
        {{- if eq $finding "slots_full" }}requests queue for the server's slots, while the GPU could take more{{ end }}
        {{- if eq $finding "front_end" }}CPU, one full core in the server's front end{{ end }}
        {{- if eq $finding "at_power_cap" }}the GPU is fed, and works as fast as its stock power limit allows{{ end }}
        {{- if eq $finding "unfused_kernels" }}the GPU is fed, but most of its work is outside the tensor cores{{ end }}
        {{- print }} ({{ $finding }}).{{ end }}
      action: |-
        {{ $job := or $labels.workload "" }}{{ $of := printf "job=%q, workload=%q" $labels.job $job }}{{ if not (match "^(slurm|pod):.+" $job) }}{{ $of = printf "%s, instance=%q" $of $labels.instance }}{{ end }}{{ if match "^slurm:[0-9]+$" $job }}{{ if printf "count(last_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job=%q, workload=~`%s_[0-9]+`}[1d]))" $labels.job $job | query }}{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $job }}{{ end }}{{ end }}{{ range $place, $_ := printf `topk(1, sum by (cause, pattern) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, cause!="straggler", subsystem!="none", scope!="gpu"}[1170s]) / 20))` $of | query }}{{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "none" }}Nothing to do.{{ end }}
        {{- if eq $finding "idle" }}Give it a job.{{ end }}
        {{- if eq $finding "no_work" }}See whether its job is done, or waits for input.{{ end }}
        {{- if eq $finding "unknown" }}Run `gpuwhy diagnose`, which says what cannot be seen.{{ end }}
        {{- if eq $finding "cpu_loader" }}Make preprocessing cheaper, or add workers; each takes RAM, and an iterable data set must be split among them or its samples repeat.{{ end }}
        {{- if eq $finding "cpu_main" }}`gpuwhy diagnose` names the line to move out of the loop.{{ end }}
        {{- if eq $finding "cpu_quota" }}Raise or remove the job's CPU limit.{{ end }}
        {{- if eq $finding "cpu_affinity" }}Give the job more cores.{{ end }}
        {{- if eq $finding "cpu_contention" }}Move the other CPU load away, or reserve cores for the job.{{ end }}
        {{- if eq $finding "swap" }}Free RAM or raise the job's memory limit.{{ end }}
        {{- if eq $finding "memory_pressure" }}Raise the job's memory limit, or free RAM for the page cache.{{ end }}
        {{- if eq $finding "storage_read" }}Raise the job's I/O limit, or copy the data set to local NVMe.{{ end }}
        {{- if eq $finding "storage_write" }}Save checkpoints to faster storage, or less often; a crash then loses more work.{{ end }}
        {{- if eq $finding "network" }}Check the path and the peer, or cache the data set on local NVMe.{{ end }}
        {{- if eq $finding "interconnect" }}Check the RDMA and NVLink counters of the job's nodes.{{ end }}
        {{- if eq $finding "thermal" }}Check the GPU's cooling.{{ end }}
        {{- if eq $finding "power" }}Check the GPU's power limit and the power supplies.{{ end }}
        {{- if eq $finding "pcie" }}Use pinned memory, and check the link's width and generation.{{ end }}
        {{- if eq $finding "vram_bandwidth" }}Fuse kernels with torch.compile, or use smaller data types; that can change the results or need more VRAM, so try a short run first.{{ end }}
        {{- if eq $finding "vram_capacity" }}Serve fewer requests at once, or add replicas.{{ end }}
        {{- if eq $finding "small_kernels" }}Use a larger batch, or torch.compile; that can change the results or need more VRAM, so try a short run first.{{ end }}
        {{- if eq $finding "no_tensor_cores" }}Use mixed precision; that changes the results, so compare the loss on a short run first.{{ end }}
        {{- if eq $finding "straggler" }}Fix the cause of the slowest GPU of the job.{{ end }}
        {{- if eq $finding "hang" }}`gpuwhy diagnose` on each node shows the odd rank; if it is stuck, restart from the last checkpoint.{{ end }}
        {{- if eq $finding "application" }}`gpuwhy diagnose` names the line with the lock or the sleep.{{ end }}
        {{- if eq $finding "clock" }}Reset the GPU's clock settings, or else drain the node and power it off and on.{{ end }}
        {{- if eq $finding "starting" }}If jobs are short, cache their compiled kernels and weights, or let each do more.{{ end }}
        {{- if eq $finding "launch_overhead" }}Fuse the kernels with torch.compile, or use a larger batch; that can change the results or need more VRAM, so try a short run first.{{ end }}
        {{- if eq $finding "loading_in_main" }}Load the data ahead of the step, in worker processes; each takes RAM, and an iterable data set must be split among them or its samples repeat.{{ end }}
        {{- if eq $finding "host_sync" }}Keep values that are only logged on the GPU with .detach(), and fetch them with one torch.stack every few steps.{{ end }}
        {{- if eq $finding "garbage_collection" }}Run gc.collect() rarely, check that memory does not grow, and call gc.freeze() after loading.{{ end }}
        {{- if eq $finding "host_compute" }}Run the step's CPU work on the GPU, in another process, or rarely if it only reports.{{ end }}
        {{- if eq $finding "allocator_churn" }}Take torch.cuda.empty_cache() out of the loop; if there is none, or VRAM then runs out, use smaller batches with gradient accumulation.{{ end }}
        {{- if eq $finding "compiling" }}Pad the inputs to a few fixed shapes, and mask the padding; TORCH_LOGS=recompiles shows what triggers it.{{ end }}
        {{- if eq $finding "few_workers" }}Add worker processes to the loader; each takes RAM, and an iterable data set must be split among them or its samples repeat.{{ end }}
        {{- if eq $finding "no_free_cores" }}Make preprocessing cheaper: cache decoded samples before any random augmentation, or decode on the GPU; no core is free for more workers.{{ end }}
        {{- if eq $finding "worker_restarts" }}Keep the workers between epochs; they then miss changes made to the data set between epochs.{{ end }}
        {{- if eq $finding "loader_threads" }}Load in worker processes instead of threads; each takes RAM, and an iterable data set must be split among them or its samples repeat.{{ end }}
        {{- if eq $finding "thread_pools" }}Give each worker one thread: start the job with OMP_NUM_THREADS=1, which limits its main process too.{{ end }}
        {{- if eq $finding "decoder_processes" }}Decode with a library inside the worker, or decode the data set once beforehand.{{ end }}
        {{- if eq $finding "kernel_time" }}Look for page faults, copies or many small system calls; `sudo perf top` shows the kernel's busiest functions.{{ end }}
        {{- if eq $finding "split_model" }}If the model fits one GPU, give each GPU a whole copy; otherwise use tensor parallelism, or a pipeline with several batches in flight; that can change the results or need more VRAM, so try a short run first.{{ end }}
        {{- if eq $finding "io_limit" }}Raise the job's I/O limit; a faster disk will not help.{{ end }}
        {{- if eq $finding "slow_device" }}Use faster local NVMe, but keep checkpoints on storage that outlives the job.{{ end }}
        {{- if eq $finding "small_files" }}Pack the samples into large shards (WebDataset, Parquet, TFRecord); that changes how they are shuffled.{{ end }}
        {{- if eq $finding "remote_mount" }}Work on local NVMe while the job runs, but keep checkpoints on storage that outlives the job.{{ end }}
        {{- if eq $finding "checkpoint" }}Save to faster storage, or less often; a crash then loses more work.{{ end }}
        {{- if eq $finding "remote_data" }}Fetch more in parallel, or cache the data set on local NVMe; iperf3 shows whether the network or the peer is slow.{{ end }}
        {{- if eq $finding "blocking_call" }}Call trackers, APIs and stores from a background thread, unless the loop needs the answer.{{ end }}
        {{- if eq $finding "packet_loss" }}Find the peer with `ss -tip` and the lossy hop with `mtr`.{{ end }}
        {{- if eq $finding "pageable_copies" }}Pin each buffer once (tensor.pin_memory()); with non_blocking=True, neither read nor refill it until its copy has ended.{{ end }}
        {{- if eq $finding "serial_copies" }}Copy the next batch on a second CUDA stream while this one computes; without wait_stream() and record_stream(), that corrupts batches.{{ end }}
        {{- if eq $finding "degraded_link" }}Drain the node and power it off, then reseat the card and its riser.{{ end }}
        {{- if eq $finding "sleep" }}Remove the sleep from the loop, unless it polls or keeps to a rate limit; `gpuwhy diagnose` on the node shows where it is.{{ end }}
        {{- if eq $finding "lock" }}Start what the loop waits for earlier; `gpuwhy diagnose` on the node shows the line.{{ end }}
        {{- if eq $finding "shm_full" }}Restart it with a larger /dev/shm (docker run --shm-size, or an emptyDir of medium Memory in a pod).{{ end }}
        {{- if eq $finding "paused" }}Unless its owner or the scheduler meant that, resume it (`kill -CONT PID`, `scontrol resume JOB` or `docker unpause CONTAINER`).{{ end }}
        {{- if eq $finding "allocated" }}Request fewer GPUs; end the job only if it does no other work.{{ end }}
        {{- if eq $finding "left_vram" }}`sudo fuser -v /dev/nvidia*` shows who has it open; end those processes only if a killed job has left them.{{ end }}
        {{- if eq $finding "shared_gpu" }}Give each a GPU of its own, if they must run faster.{{ end }}
        {{- if eq $finding "light_load" }}Nothing to do.{{ end }}
        {{- if eq $finding "gpu_full" }}Add GPUs or replicas, or serve a quantized model, which changes the answers.{{ end }}
        {{- if eq $finding "kv_cache_full" }}Add a replica, give the cache any VRAM that is free, or use an FP8 cache, which changes the answers.{{ end }}
        {{- if eq $finding "slots_full" }}If VRAM allows, raise the server's limit on requests or tokens in a batch, or add model instances.{{ end }}
        {{- if eq $finding "front_end" }}Run more of the processes that parse, tokenize and stream, or add a replica.{{ end }}
        {{- if eq $finding "at_power_cap" }}Nothing to do.{{ end }}
        {{- if eq $finding "unfused_kernels" }}For a higher MFU, fuse its kernels with a compiler (torch.compile, or one jax.jit around the whole step); that can change the results or need more VRAM, so try a short run first.{{ end }}
        {{- print }}{{ end }}
      jobs: '{{ $job := or $labels.workload "" }}{{ $of := printf "job=%q, workload=%q" $labels.job $job }}{{ if not (match "^(slurm|pod):.+" $job) }}{{ $of = printf "%s, instance=%q" $of $labels.instance
        }}{{ end }}{{ if match "^slurm:[0-9]+$" $job }}{{ if printf "count(last_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job=%q, workload=~`%s_[0-9]+`}[1d]))" $labels.job $job | query
        }}{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $job }}{{ end }}{{ end }}{{ range $place, $_ := printf `sum(last_over_time(gpuwhy_workload_gpu_lost_seconds_total{%[1]s}[1d])) /
        3600 or sum by () (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s, subsystem!="none", scope!="gpu"}[86370s])) * 60 / 3600` $of | query }}{{ or $labels.workload "A job" }}{{
        with $labels.user }} of {{ . }}{{ end }} has lost {{ printf "%.2f" .Value }} GPU-hours so far.{{ end }}'
      report_url: '{{ $job := or $labels.workload "" }}{{ $of := printf "job=%q, workload=%q" $labels.job $job }}{{ if not (match "^(slurm|pod):.+" $job) }}{{ $of = printf "%s, instance=%q" $of $labels.instance
        }}{{ end }}{{ if match "^slurm:[0-9]+$" $job }}{{ if printf "count(last_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job=%q, workload=~`%s_[0-9]+`}[1d]))" $labels.job $job | query
        }}{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $job }}{{ end }}{{ end }}{{ range $place, $_ := printf `topk(1, sum by (instance, workload) (sum_over_time(gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{%[1]s,
        subsystem!="none", scope!="gpu"}[1170s]) / 20))` $of | query }}{{ if $labels.workload }}http://{{ .Labels.instance }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ $labels.workload
        | urlquery }}{{ end }}{{ end }}'
