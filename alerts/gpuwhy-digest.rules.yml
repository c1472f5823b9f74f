# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-digest
  interval: 1m
  rules:
  - record: instance_alert:gpuwhy_alerts:firing
    expr: |
      group by (job, instance, alert) (label_replace(
        ALERTS{job="gpuwhy", alertname=~"GpuHostCpuBound|GpuHostIowaitHigh|GpuHostMemoryHigh|GpuHostPacketLoss|GpuHostRdmaCongestion|GpuHostRdmaLoss|GpuHostStorageSlow|GpuHostSwapUsed|GpuHostSwapping|GpuHostTcpRetransmits|GpuJobStraggler|GpuMemoryErrors|GpuMemorySaturated|GpuMfuLow|GpuNeedsService|GpuPowerSlowdown|GpuThermalSlowdown|GpuUnderutilized|GpuXidError", alertstate="firing", severity="warning"}
        or ALERTS{job="gpuwhy", alertname=~"GpuDriverVersionsMixed|GpuHostGovernorSlow|GpuHostMtuSmall|GpuMemoryHigh|GpuOverloaded", alertstate="firing", severity="info"},
        "alert", "$1", "alertname", "(.*)"))
  - record: job:gpuwhy_alerts:firing
    expr: |
      group by (job) (instance_alert:gpuwhy_alerts:firing{job="gpuwhy"})
  - alert: GpuDailyDigest
    expr: |
      max_over_time(job:gpuwhy_alerts:firing{job="gpuwhy"}[86370s])
      and on () vector((time() + 57600) % 86400) < 900
    for: 0s
    labels:
      severity: warning
      subsystem: monitoring
    annotations:
      summary: These thresholds were crossed since the last digest.
      description: |-
        These alerts fired in the last 1d, and were not sent:{{ range query `sort_desc(count by (alert) (count_over_time(instance_alert:gpuwhy_alerts:firing{job="gpuwhy"}[86370s])))` }}{{ $alert := .Labels.alert }}{{ $nodes := .Value }}
        - {{ $alert }}:
        {{- if eq $alert "GpuJobStraggler" }} One rank holds up a whole job.{{ end }}
        {{- if eq $alert "GpuDriverVersionsMixed" }} GPUs of one model run different drivers.{{ end }}
        {{- if eq $alert "GpuUnderutilized" }} A GPU that has work is often idle.{{ end }}
        {{- if eq $alert "GpuOverloaded" }} A GPU has no headroom left.{{ end }}
        {{- if eq $alert "GpuMfuLow" }} A training GPU uses little of its peak FLOPS.{{ end }}
        {{- if eq $alert "GpuMemoryHigh" }} Much of a GPU's memory is in use.{{ end }}
        {{- if eq $alert "GpuMemorySaturated" }} A GPU's memory is nearly full.{{ end }}
        {{- if eq $alert "GpuMemoryErrors" }} A GPU's memory has errors.{{ end }}
        {{- if eq $alert "GpuXidError" }} A GPU has reported a hardware error.{{ end }}
        {{- if eq $alert "GpuNeedsService" }} A GPU needs a reset or a repair.{{ end }}
        {{- if eq $alert "GpuThermalSlowdown" }} A GPU is slowed down by heat.{{ end }}
        {{- if eq $alert "GpuPowerSlowdown" }} A GPU is slowed down by a power brake.{{ end }}
        {{- if eq $alert "GpuHostCpuBound" }} A CPU core is saturated while a GPU waits.{{ end }}
        {{- if eq $alert "GpuHostGovernorSlow" }} The CPU governor is not performance.{{ end }}
        {{- if eq $alert "GpuHostMemoryHigh" }} A host is short of RAM.{{ end }}
        {{- if eq $alert "GpuHostSwapUsed" }} Swap is in use.{{ end }}
        {{- if eq $alert "GpuHostSwapping" }} A host keeps swapping.{{ end }}
        {{- if eq $alert "GpuHostIowaitHigh" }} CPUs wait for I/O.{{ end }}
        {{- if eq $alert "GpuHostStorageSlow" }} Storage answers slowly.{{ end }}
        {{- if eq $alert "GpuHostPacketLoss" }} An interface loses packets.{{ end }}
        {{- if eq $alert "GpuHostTcpRetransmits" }} TCP has to retransmit.{{ end }}
        {{- if eq $alert "GpuHostRdmaLoss" }} An RDMA port keeps losing packets.{{ end }}
        {{- if eq $alert "GpuHostRdmaCongestion" }} An RDMA path is congested.{{ end }}
        {{- if eq $alert "GpuHostMtuSmall" }} A busy Ethernet interface has no jumbo frames.{{ end }}
        {{- print }}{{ range $place, $_ := printf `sort_desc(topk(3, count_over_time(instance_alert:gpuwhy_alerts:firing{job="gpuwhy", alert=%q}[86370s]) * 60))` $alert | query }}{{ if .Labels.instance }}{{ if $place }},{{ else }} On {{ $nodes }} node(s), the longest on{{ end }} {{ .Labels.instance }} ({{ reReplaceAll " 0s$" "" (humanizeDuration .Value) }}){{ end }}{{ end }}{{ end }}
      action: Nothing here is urgent. Whatever cost much GPU time has been sent as an incident of its own.
