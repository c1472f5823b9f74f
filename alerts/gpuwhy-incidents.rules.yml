# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-incidents
  interval: 1m
  rules:
  - record: incident_finding:gpuwhy_lost_seconds:rate
    expr: |
      label_join(label_replace(label_replace(label_replace(label_replace(label_replace(
        max without (uuid, subsystem) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", scope!="gpu"} unless gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause="hang", confidence!="low"}),
        "kind", "job", "", ""),
        "node", "$1", "instance", "(.*)"),
        "task", "$1", "workload", "(.*)"),
        "workload", "$1", "workload", "(slurm:[0-9]+)_[0-9]+"),
        "instance", "", "workload", "(slurm|pod|launch):.+"),
        "incident", "/", "job", "kind", "instance", "workload", "user")
      or label_join(label_replace(label_replace(label_replace(label_replace(
        max without (uuid, subsystem) (
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", scope!="job"}
        unless (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause="interconnect", scope="outage"} and on (job, workload) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy"})),
        "kind", "shared", "", ""),
        "kind", "hardware", "scope", "gpu"),
        "node", "$1", "instance", "(.*)"),
        "instance", "", "scope", "cluster|outage"),
        "incident", "/", "job", "kind", "instance", "resource")
  - record: incident_gpu:gpuwhy_lost_seconds:rate
    expr: |
      sum by (job, incident, kind, instance, node, gpu, workload, user) (incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind="job"})
      or sum by (job, incident, kind, instance, node, gpu, resource) (incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind!="job"})
  - record: incident_gpu:gpuwhy_lost_seconds:mean
    expr: |
      sum_over_time(incident_gpu:gpuwhy_lost_seconds:rate{job="gpuwhy"}[1170s]) / 20 >= 0.2 / 2
  - record: incident_gpu:gpuwhy_lost_seconds:lasting
    expr: |
      incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy"} >= 0.2
      and incident_gpu:gpuwhy_lost_seconds:rate{job="gpuwhy"} >= 0.2
      and max_over_time(incident_gpu:gpuwhy_lost_seconds:rate{job="gpuwhy"}[570s] offset 10m) >= 0.2
  - record: incident:gpuwhy_lost_seconds:severe
    expr: |
      max by (job, incident) (sum by (job, incident, node, gpu) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind!="job", confidence!="low"}[570s]) / 10)) >= 0.5
  - record: incident:gpuwhy_jobs:shared
    expr: |
      count by (job, incident) (group by (job, incident, apart, workload) (label_replace(label_replace(
        topk by (incident, node, gpu) (1, sum by (job, incident, node, gpu, workload) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind="shared"}[570s]) / 10) >= 0.2),
        "apart", "$1", "node", "(.*)"),
        "apart", "", "workload", "(slurm|pod|launch):.+"))) >= 2
      or group by (job, incident) (incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind="shared", scope="outage"})
  - record: workload:gpuwhy_lost_seconds:waits_explained
    expr: |
      group by (job, workload) (
        sum by (job, incident, node, gpu, workload) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind!="job"}[570s]) / 10) >= 0.2 / 2
        and on (incident) (incident:gpuwhy_jobs:shared{job="gpuwhy"} or incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind="hardware"})
        or (workload_part:gpuwhy_rank_seconds:min_ratio{job="gpuwhy", part="lost"} < 0.1 unless on (job, workload) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy"})
      )
  - record: incident:gpuwhy_lost_seconds:percent
    expr: |
      floor(topk by (incident) (1,
      label_replace(
        round(100 * clamp_max(max by (job, incident) (sum_over_time(incident_gpu:gpuwhy_lost_seconds:rate{job="gpuwhy"}[570s]) / 10), 1)),
        "period", "10m", "", "") + 0.1
      and on (incident) incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy"}
      or label_replace(
        round(100 * clamp_max(max by (job, incident) (incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy"}), 1)),
        "period", "20m", "", "")))
  - record: incident_finding:gpuwhy_lost_seconds:sum
    expr: |
      sum by (job, incident, node, gpu, workload, cause, pattern) (
        sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", cause!="straggler"}[1170s])
        and on (incident, node, gpu) incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy"}
      )
  - record: incident:gpuwhy_lost_seconds:main
    expr: |
      label_replace(label_replace(topk by (incident) (1, incident_finding:gpuwhy_lost_seconds:sum{job="gpuwhy"}
        unless (incident_finding:gpuwhy_lost_seconds:sum{job="gpuwhy", cause=~"straggler|collective|small_kernels|interconnect|hang"} and on (job, workload) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy", situation="slow_rank"})), "finding", "$1", "cause", "(.*)"), "finding", "$1", "pattern", "(.+)")
      * on (job, finding) group_left (title, fix) topk by (job, finding) (1, last_over_time(finding:gpuwhy_finding_info:group{job="gpuwhy"}[1170s]))
  - alert: GpuHardwareSlowSevere
    expr: |
      max without (kind, node, gpu) (
        incident_gpu:gpuwhy_lost_seconds:lasting{job="gpuwhy", kind="hardware"}
        and on (incident) incident:gpuwhy_lost_seconds:severe{job="gpuwhy"}
        or incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy", kind="hardware"}
        and on (incident) ALERTS{job="gpuwhy", alertname=~"GpuHardwareSlowSevere", alertstate="firing"}
      )
    for: 0s
    labels:
      severity: critical
      subsystem: gpu
    annotations:
      summary: A node's GPUs lose time to their own hardware.
      description: |-
        GPU {{ range $place, $_ := printf `sort_desc(topk(5, sum by (gpu) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ range printf `count(sum by (gpu) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }} of {{ $labels.instance }} lost up to {{ range printf `incident:gpuwhy_lost_seconds:percent{incident=%q}` $labels.incident | query }}
        {{- print }}{{ .Value }}% of the last {{ .Labels.period }}{{ end }}. {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}Bottleneck: {{ .Labels.title }} ({{ .Labels.finding }}).{{ end }}
      action: |-
        {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ .Labels.fix }}{{ end }}
      jobs: |-
        {{ range printf `sum(sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600` $labels.incident | query }}
        {{- print }}It has cost {{ printf "%.2f" .Value }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range printf `count(sum by (workload, user) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }}.{{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, instance=%q}` $labels.job (or $labels.instance "") | query }}
        {{- print }} All ranks of {{ .Labels.workload }} wait for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}.{{ end }}
      report_url: |-
        {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ .Labels.node }}{{ if not (match ":[0-9]+$" .Labels.node) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuHardwareSlow
    expr: |
      max without (kind, node, gpu) (
        incident_gpu:gpuwhy_lost_seconds:lasting{job="gpuwhy", kind="hardware"}
        unless on (incident) ALERTS{job="gpuwhy", alertname=~"GpuHardwareSlowSevere", alertstate="firing"}
        or incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy", kind="hardware"}
        and on (incident) ALERTS{job="gpuwhy", alertname=~"GpuHardwareSlow", alertstate="firing"}
      )
    for: 0s
    labels:
      severity: warning
      subsystem: gpu
    annotations:
      summary: A node's GPUs lose time to their own hardware.
      description: |-
        GPU {{ range $place, $_ := printf `sort_desc(topk(5, sum by (gpu) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ .Labels.gpu }}{{ end }}{{ range printf `count(sum by (gpu) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }} of {{ $labels.instance }} lost up to {{ range printf `incident:gpuwhy_lost_seconds:percent{incident=%q}` $labels.incident | query }}
        {{- print }}{{ .Value }}% of the last {{ .Labels.period }}{{ end }}. {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}Bottleneck: {{ .Labels.title }} ({{ .Labels.finding }}).{{ end }}
      action: |-
        {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ .Labels.fix }}{{ end }}
      jobs: |-
        {{ range printf `sum(sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600` $labels.incident | query }}
        {{- print }}It has cost {{ printf "%.2f" .Value }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range printf `count(sum by (workload, user) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }}.{{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, instance=%q}` $labels.job (or $labels.instance "") | query }}
        {{- print }} All ranks of {{ .Labels.workload }} wait for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}.{{ end }}
      report_url: |-
        {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ .Labels.node }}{{ if not (match ":[0-9]+$" .Labels.node) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuSharedResourceSlowSevere
    expr: |
      max without (kind, node, gpu) (
        incident_gpu:gpuwhy_lost_seconds:lasting{job="gpuwhy", kind="shared"}
        and on (incident) incident:gpuwhy_jobs:shared{job="gpuwhy"}
        and on (incident) incident:gpuwhy_lost_seconds:severe{job="gpuwhy"}
        or incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy", kind="shared"}
        and on (incident) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlowSevere", alertstate="firing"}
      )
    for: 0s
    labels:
      severity: critical
      subsystem: shared
    annotations:
      summary: Jobs lose time to something that they share.
      description: |-
        GPUs on {{ range $place, $_ := printf `sort_desc(topk(5, sum by (node) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ .Labels.node }}{{ end }}{{ range printf `count(sum by (node) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }} lost up to {{ range printf `incident:gpuwhy_lost_seconds:percent{incident=%q}` $labels.incident | query }}
        {{- print }}{{ .Value }}% of the last {{ .Labels.period }}{{ end }} to {{ $labels.resource }}. {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}Bottleneck: {{ .Labels.title }} ({{ .Labels.finding }}).{{ end }}
      action: |-
        {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "swap" }}Find the job that has filled the RAM, and give its next run a memory limit.
        {{- else if eq $finding "remote_mount" "small_files" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.
        {{- else if eq $finding "packet_loss" }}Find the lossy hop with `mtr`, and check the switches that these nodes share.
        {{- else if eq $finding "slow_device" }}Find what loads {{ $labels.resource }} with `pidstat -d 5 1`, and move that elsewhere.
        {{- else if eq $finding "network" "remote_data" }}Spread the jobs that fill {{ $labels.resource }} over nodes.
        {{- else if eq $finding "interconnect" }}Check the cables and the switch that these nodes share, and on RoCE the PFC and ECN settings.
        {{- else }}{{ .Labels.fix }}{{ end }}{{ end }}
      jobs: |-
        {{ range printf `sum(sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600` $labels.incident | query }}
        {{- print }}It has cost {{ printf "%.2f" .Value }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range printf `count(sum by (workload, user) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }}.{{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, instance=%q}` $labels.job (or $labels.instance "") | query }}
        {{- print }} All ranks of {{ .Labels.workload }} wait for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}.{{ end }}
      report_url: |-
        {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ .Labels.node }}{{ if not (match ":[0-9]+$" .Labels.node) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuSharedResourceSlow
    expr: |
      max without (kind, node, gpu) (
        incident_gpu:gpuwhy_lost_seconds:lasting{job="gpuwhy", kind="shared"}
        and on (incident) incident:gpuwhy_jobs:shared{job="gpuwhy"}
        unless on (incident) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlowSevere", alertstate="firing"}
        or incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy", kind="shared"}
        and on (incident) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlow", alertstate="firing"}
      )
    for: 0s
    labels:
      severity: warning
      subsystem: shared
    annotations:
      summary: Jobs lose time to something that they share.
      description: |-
        GPUs on {{ range $place, $_ := printf `sort_desc(topk(5, sum by (node) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ .Labels.node }}{{ end }}{{ range printf `count(sum by (node) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }} lost up to {{ range printf `incident:gpuwhy_lost_seconds:percent{incident=%q}` $labels.incident | query }}
        {{- print }}{{ .Value }}% of the last {{ .Labels.period }}{{ end }} to {{ $labels.resource }}. {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}Bottleneck: {{ .Labels.title }} ({{ .Labels.finding }}).{{ end }}
      action: |-
        {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ $finding := or .Labels.pattern .Labels.cause }}
        {{- if eq $finding "swap" }}Find the job that has filled the RAM, and give its next run a memory limit.
        {{- else if eq $finding "remote_mount" "small_files" }}Check the server of {{ $labels.resource }}, its load, and the network path to it.
        {{- else if eq $finding "packet_loss" }}Find the lossy hop with `mtr`, and check the switches that these nodes share.
        {{- else if eq $finding "slow_device" }}Find what loads {{ $labels.resource }} with `pidstat -d 5 1`, and move that elsewhere.
        {{- else if eq $finding "network" "remote_data" }}Spread the jobs that fill {{ $labels.resource }} over nodes.
        {{- else if eq $finding "interconnect" }}Check the cables and the switch that these nodes share, and on RoCE the PFC and ECN settings.
        {{- else }}{{ .Labels.fix }}{{ end }}{{ end }}
      jobs: |-
        {{ range printf `sum(sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600` $labels.incident | query }}
        {{- print }}It has cost {{ printf "%.2f" .Value }} GPU-hours so far: {{ end }}{{ range $place, $_ := printf `sort_desc(topk(5, sum by (workload, user) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} ({{ printf "%.2f" .Value }} GPU-hours){{ end }}{{ range printf `count(sum by (workload, user) (sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }}.{{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, instance=%q}` $labels.job (or $labels.instance "") | query }}
        {{- print }} All ranks of {{ .Labels.workload }} wait for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}.{{ end }}
      report_url: |-
        {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ .Labels.node }}{{ if not (match ":[0-9]+$" .Labels.node) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuJobLosingTime
    expr: |
      label_replace(
      max without (kind, node, gpu) (
        incident_gpu:gpuwhy_lost_seconds:lasting{job="gpuwhy", kind="job"}
        and on (incident, node, gpu) sum by (incident, node, gpu) (
          incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind="job"}
          unless on (job, resource) ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlow(Severe)?", alertstate="firing", instance=""}
          unless on (job, node, resource) label_replace(ALERTS{job="gpuwhy", alertname=~"GpuSharedResourceSlow(Severe)?", alertstate="firing", instance!=""}, "node", "$1", "instance", "(.*)")
          unless on (job, workload) (workload:gpuwhy_rank_stalled_seconds:hung{job="gpuwhy"} or ALERTS{job="gpuwhy", alertname=~"GpuJobHung", alertstate="firing"})
          unless (incident_finding:gpuwhy_lost_seconds:rate{job="gpuwhy", kind="job", cause="collective"} and on (job, workload) workload:gpuwhy_lost_seconds:waits_explained{job="gpuwhy"})
        ) >= 0.2
        or incident_gpu:gpuwhy_lost_seconds:mean{job="gpuwhy", kind="job"}
        and on (incident) ALERTS{job="gpuwhy", alertname=~"GpuJobLosingTime", alertstate="firing"}
      ),
      "workload_namespace", "$1", "workload", "(?:pod:([^/]+)/.+|.*)")
    for: 0s
    labels:
      severity: warning
      subsystem: job
      audience: owner
    annotations:
      summary: A job keeps losing GPU time to its own code or limits.
      description: |-
        {{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} {{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, workload=%q}` $labels.job (or $labels.workload "") | query }}
        {{- print }}lost {{ range printf `round(100 * workload:gpuwhy_rank_seconds:lost_ratio{job=%q, workload=%q})` $labels.job (or $labels.workload "") | query }}
        {{- print }}{{ .Value }}%{{ end }} of {{ range printf `workload:gpuwhy_ranks:count{job=%q, workload=%q}` $labels.job (or $labels.workload "") | query }}
        {{- print }}{{ .Value }}{{ end }} GPUs in the last 10m. All wait
        {{- print }} {{ if eq .Labels.situation "lone_rank" }}while {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}, works alone.
        {{- print }}{{ else }}for {{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }}, GPU {{ .Labels.gpu }}.
        {{- print }} {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}Bottleneck: {{ .Labels.title }} ({{ .Labels.finding }}).{{ end }}{{ range printf `ceil(10 + 11 / (1 / (workload:gpuwhy_rank_seconds:lost_ratio{job=%q, workload=%q} > 0 <= 0.98) - 1) - 0.005) / 10` $labels.job (or $labels.workload "") | query }}
        {{- print }} Up to {{ .Value }} times faster.{{ end }}{{ end }}{{ else }}has GPUs on {{ range $place, $_ := printf `sort_desc(topk(5, sum by (node) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})))` $labels.incident | query }}
        {{- print }}{{ if $place }}, {{ end }}{{ .Labels.node }}{{ end }}{{ range printf `count(sum by (node) (incident_finding:gpuwhy_lost_seconds:sum{incident=%q})) - 5 > 0` $labels.incident | query }}
        {{- print }} and {{ .Value }} more{{ end }} that lost up to {{ range printf `incident:gpuwhy_lost_seconds:percent{incident=%q}` $labels.incident | query }}
        {{- print }}{{ .Value }}% of the last {{ .Labels.period }}{{ end }}.
        {{- print }} {{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}Bottleneck: {{ .Labels.title }} ({{ .Labels.finding }}).{{ end }}{{ end }}
      action: |-
        {{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, workload=%q, situation="lone_rank"}` $labels.job (or $labels.workload "") | query }}
        {{- print }}Spread what that rank does alone, such as an evaluation, over all ranks; no two may write the same file or count the same sample.{{ else }}{{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ .Labels.fix }}{{ end }}{{ end }}
      jobs: |-
        {{ range printf `sum(last_over_time(gpuwhy_workload_gpu_lost_seconds_total{job=%q, workload=%q, instance=~%q}[1d])) / 3600` $labels.job (or $labels.workload "") (or (and (match "^(slurm|pod|launch):.+" (or $labels.workload "")) ".+") $labels.instance) | query }}
        {{- print }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has lost {{ printf "%.2f" .Value }} GPU-hours so far.{{ else }}{{ range printf `sum(sum_over_time(incident_finding:gpuwhy_lost_seconds:rate{incident=%q}[86370s])) * 60 / 3600` $labels.incident | query }}
        {{- print }}{{ or $labels.workload "A job" }}{{ with $labels.user }} of {{ . }}{{ end }} has lost {{ printf "%.2f" .Value }} GPU-hours so far.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `workload:gpuwhy_rank_seconds:culprit{job=%q, workload=%q}` $labels.job (or $labels.workload "") | query }}
        {{- print }}{{ if $labels.workload }}http://{{ .Labels.instance }}{{ if not (match ":[0-9]+$" .Labels.instance) }}:19473{{ end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}{{ else }}{{ range printf `incident:gpuwhy_lost_seconds:main{incident=%q}` $labels.incident | query }}
        {{- print }}{{ if $labels.workload }}http://{{ .Labels.node }}{{ if not (match ":[0-9]+$" .Labels.node) }}:19473{{ end }}/jobs/{{ $labels.workload | urlquery }}{{ end }}{{ end }}{{ end }}
