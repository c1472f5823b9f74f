# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-hardware
  interval: 1m
  rules:
  - alert: GpuLost
    expr: |
      gpuwhy_gpu_up{job="gpuwhy"} == 0
      unless on (job, instance) gpuwhy_gpus_released{job="gpuwhy"} == 1
    for: 5m
    labels:
      severity: critical
      subsystem: gpu
    annotations:
      summary: A GPU cannot be read.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} does not answer.
      action: Look for Xids with `dmesg -T | grep -i xid`, then drain the node. The exporter's log says more.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuXidError
    expr: |
      time() - gpuwhy_gpu_xid_last_seen_timestamp_seconds{job="gpuwhy", xid_class="hardware"} < 3600
      or (time() - last_over_time(gpuwhy_gpu_xid_last_seen_timestamp_seconds{job="gpuwhy", xid_class="hardware"}[270s])
        and on (job, instance, gpu, xid) ALERTS{job="gpuwhy", alertname=~"GpuXidError", alertstate="firing"}
        and on (job, instance, gpu) max_over_time(gpu_fault:gpuwhy_gpu_faults:count{job="gpuwhy"}[150s]))
    for: 0s
    labels:
      severity: critical
      subsystem: gpu
      xid_class: hardware
    annotations:
      summary: A GPU has reported a hardware error.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} reported Xid {{ $labels.xid }} {{ $value | humanizeDuration }} ago.
      action: Drain the node and reset the GPU; after Xid 79, reboot.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuXidError
    expr: |
      time() - gpuwhy_gpu_xid_last_seen_timestamp_seconds{job="gpuwhy", xid_class="degraded"} < 3600
    for: 0s
    labels:
      severity: warning
      subsystem: gpu
      xid_class: degraded
    annotations:
      summary: A GPU has reported a hardware error.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} reported Xid {{ $labels.xid }} {{ $value | humanizeDuration }} ago.
      action: Look the code up in NVIDIA's Xid catalogue, and watch whether it returns.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuXidError
    expr: |
      time() - gpuwhy_gpu_xid_last_seen_timestamp_seconds{job="gpuwhy", xid_class="unknown"} < 3600
    for: 0s
    labels:
      severity: warning
      subsystem: gpu
      xid_class: unknown
    annotations:
      summary: A GPU has reported a hardware error.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} reported Xid {{ $labels.xid }} {{ $value | humanizeDuration }} ago.
      action: Look the code up in NVIDIA's Xid catalogue, and watch whether it returns.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuNeedsService
    expr: |
      gpuwhy_gpu_recovery_action_info{job="gpuwhy", action!="none"}
    for: 1m
    labels:
      severity: critical
      subsystem: gpu
      reason: driver
    annotations:
      summary: A GPU needs a reset or a repair.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} needs {{ $labels.action }}, says its driver.
      action: Drain the node and do as the driver asks.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuNeedsService
    expr: |
      gpuwhy_gpu_memory_repair_failed{job="gpuwhy"} == 1
    for: 1m
    labels:
      severity: critical
      subsystem: gpu
      reason: repair_failed
    annotations:
      summary: A GPU needs a reset or a repair.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} could not replace faulty memory.
      action: Drain the node and have the GPU replaced.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuNeedsService
    expr: |
      gpuwhy_gpu_memory_repair_pending{job="gpuwhy"} == 1
    for: 1m
    labels:
      severity: warning
      subsystem: gpu
      reason: repair_pending
    annotations:
      summary: A GPU needs a reset or a repair.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} waits for a reset to replace faulty memory.
      action: Reset the GPU before its next job.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuDegraded
    expr: |
      group by (job, instance, gpu) (ALERTS{job="gpuwhy", alertname=~"GpuMemoryErrors|GpuNeedsService|GpuXidError", alertstate="firing", severity="warning"})
      unless on (job, instance, gpu) max_over_time(ALERTS{job="gpuwhy", alertname=~"GpuMemoryErrors|GpuNeedsService|GpuXidError|GpuLost", alertstate="firing", severity="critical"}[3570s])
    for: 0s
    labels:
      severity: warning
      subsystem: gpu
    annotations:
      summary: A GPU still works, but shows signs of failing.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} shows signs of failing.{{ range printf `ALERTS{job="gpuwhy", alertname=~"GpuMemoryErrors|GpuNeedsService|GpuXidError", alertstate="firing",
        severity="warning", instance=%q, gpu=%q}` $labels.instance $labels.gpu | query }}{{ with .Labels.xid }} It has reported Xid {{ . }}.{{ end }}{{ if .Labels.kind }} It corrects many memory errors.{{
        end }}{{ if .Labels.reason }} It waits for a reset to replace faulty memory.{{ end }}{{ end }}
      action: See `nvidia-smi -q -d ECC,ROW_REMAPPER` and NVIDIA's Xid catalogue. Reset the GPU when it is free.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuNvlinkLost
    expr: |
      gpuwhy_gpu_nvlinks_lost{job="gpuwhy"} > 0
    for: 5m
    labels:
      severity: warning
      subsystem: network
    annotations:
      summary: A GPU has lost NVLinks.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} has {{ $value }} active NVLink(s) fewer than before, or than its siblings.
      action: See `nvidia-smi nvlink -s`, then drain the node and reset the GPU.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuFabricUnhealthy
    expr: |
      gpuwhy_gpu_fabric_info{job="gpuwhy", state!="ready"}
    for: 15m
    labels:
      severity: warning
      subsystem: network
    annotations:
      summary: A GPU's NVSwitch fabric is not ready.
      description: The fabric of GPU {{ $labels.gpu }} of {{ $labels.instance }} is {{ $labels.state }}.
      action: Check that nvidia-fabricmanager runs, and read its log.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuPcieDegraded
    expr: |
      gpuwhy_gpu_pcie_degraded{job="gpuwhy"} == 1
    for: 15m
    labels:
      severity: warning
      subsystem: gpu
    annotations:
      summary: A busy GPU's PCIe link is slower than it should be.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} runs under load on a slower or narrower PCIe link than it is capable of.
      action: Compare gpuwhy_gpu_pcie_generation and gpuwhy_gpu_pcie_lanes with their maximum. Drain the node and power it off to reseat the card.
      jobs: |-
        {{ range $place, $_ := printf `sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if $place }} {{ end }}{{ range printf `sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_lost_seconds_total{instance=%q, workload=%q}[1170s]) / 3600 or 0 * last_over_time(gpuwhy_workload_gpu_held_seconds_total{instance=%q, workload=%q}[1170s]))` $labels.instance .Labels.workload $labels.instance .Labels.workload | query }}
        {{- print }}{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }} was on this GPU lately, and has lost {{ printf "%.2f" .Value }} GPU-hours on the node.{{ end }}{{ end }}
      report_url: |-
        {{ range printf `topk(1, max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{instance=%q, gpu=%q}[1170s])))` $labels.instance $labels.gpu | query }}
        {{- print }}{{ if .Labels.workload }}http://{{ $labels.instance }}{{ if not (match ":[0-9]+$" $labels.instance) }}:19473{{ end }}/jobs/{{ .Labels.workload | urlquery }}{{ end }}{{ end }}
  - alert: GpuThermalSlowdown
    expr: |
      max without (reason) (avg_over_time(gpuwhy_gpu_throttled{job="gpuwhy", reason=~".*thermal.*"}[5m]) and gpuwhy_gpu_throttled{job="gpuwhy", reason=~".*thermal.*"}) > 0.25
      and on (job, instance, gpu, uuid) gpuwhy_gpu_processes{job="gpuwhy"} > 0
    for: 15m
    labels:
      severity: warning
      subsystem: gpu
    annotations:
      summary: A GPU is slowed down by heat.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} is slowed by heat {{ $value | humanizePercentage }} of the time, above 25%.
      action: Check its fans or coolant, and the inlet temperature.
  - alert: GpuPowerSlowdown
    expr: |
      max without (reason) (avg_over_time(gpuwhy_gpu_throttled{job="gpuwhy", reason=~"hw_power_brake"}[5m]) and gpuwhy_gpu_throttled{job="gpuwhy", reason=~"hw_power_brake"}) > 0.25
      and on (job, instance, gpu, uuid) gpuwhy_gpu_processes{job="gpuwhy"} > 0
    for: 15m
    labels:
      severity: warning
      subsystem: gpu
    annotations:
      summary: A GPU is slowed down by a power brake.
      description: GPU {{ $labels.gpu }} of {{ $labels.instance }} is slowed by a power brake {{ $value | humanizePercentage }} of the time, above 25%.
      action: Check the node's power supplies and cables.
  - alert: GpuHostRdmaLinkLost
    expr: |
      gpuwhy_rdma_link_lost{job="gpuwhy"} == 1
    for: 5m
    labels:
      severity: warning
      subsystem: network
      reason: lost
    annotations:
      summary: An RDMA link is down.
      description: '{{ $labels.device }} port {{ $labels.port }} of {{ $labels.instance }} was active and no longer is.'
      action: See `ibstat`; check the cable, the switch port and the subnet manager.
  - alert: GpuHostRdmaLinkLost
    expr: |
      gpuwhy_rdma_missing_ports{job="gpuwhy"} > 0
    for: 5m
    labels:
      severity: warning
      subsystem: network
      reason: missing
    annotations:
      summary: An RDMA link is down.
      description: '{{ $labels.instance }} has {{ $value }} active RDMA port(s) fewer than its config expects.'
      action: See `ibstat`; check the cable, the switch port and the subnet manager.
  - alert: GpuHostBondDegraded
    expr: |
      gpuwhy_network_bond_members_down{job="gpuwhy"} > 0
    for: 5m
    labels:
      severity: warning
      subsystem: network
    annotations:
      summary: A bond has lost a member.
      description: '{{ $labels.device }} of {{ $labels.instance }} has {{ $value }} member(s) without a link.'
      action: Find the member in /proc/net/bonding; check its cable and its switch port.
  - alert: GpuHostMountStuck
    expr: |
      gpuwhy_filesystem_stuck{job="gpuwhy"} == 1
    for: 5m
    labels:
      severity: warning
      subsystem: storage
      resource: '{{ $labels.mountpoint }}'
    annotations:
      summary: A file system does not answer.
      description: '{{ $labels.mountpoint }} ({{ $labels.fstype }}) on {{ $labels.instance }} does not answer.'
      action: Check its server and the path to it. Every process that touches it will block.
