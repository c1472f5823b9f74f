templates:
  - gpuwhy.tmpl

route:
  receiver: ticket
  group_by: [alertname, instance]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: ['severity="info"']
      receiver: nobody
    - matchers: ['severity="critical"']
      receiver: page
      repeat_interval: 4h
      routes: &incidents
        # One job with one cause is one incident, on however many GPUs and nodes.
        - matchers: ['alertname=~"GpuBottleneck.*|GpuJob.*|GpuAllocatedIdle"', 'workload!=""']
          group_by: [alertname, job, workload, cause]
        # So is what many nodes share.
        - matchers: ['alertname=~"GpuHostMountStuck|GpuHostStorageSlow|GpuExporterDown|GpuThresholdsDiffer"']
          group_by: [alertname, job]
    # A severe bottleneck fires up to three minutes after the plain one, and then replaces it.
    - receiver: ticket
      group_wait: 4m
      routes: *incidents

# Nothing is sent until you give `page` and `ticket` a destination; see receivers.example.yml.
receivers:
  - name: page
  - name: ticket
  - name: nobody

# Where one alert implies another, only the more telling one is sent.
inhibit_rules:
  # Of the alerts for one cause on one GPU, the gravest.
  - source_matchers: ['alertname="GpuJobHung"']
    target_matchers: ['alertname=~"GpuBottleneck|GpuBottleneckSevere"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname="GpuBottleneckSevere"']
    target_matchers: ['alertname=~"GpuBottleneck|GpuJobStraggler"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname="GpuJobStraggler"']
    target_matchers: ['alertname="GpuBottleneck"']
    equal: [job, instance, gpu]
  # The slow GPU's own cause, and not its siblings' wait for it.
  - source_matchers: ['alertname=~"GpuBottleneck|GpuBottleneckSevere"', 'cause!="straggler"']
    target_matchers: ['alertname="GpuBottleneck"', 'cause="straggler"']
    equal: [job, instance, workload]
  # A cause covers the symptoms of its GPU, and those of its subsystem on that node.
  - source_matchers: ['alertname=~"GpuBottleneck|GpuBottleneckSevere"']
    target_matchers: ['alertname=~"GpuUnderutilized|GpuMfuLow"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname=~"GpuBottleneck|GpuBottleneckSevere"', 'cause=~"thermal|power"']
    target_matchers: ['alertname=~"GpuThermalSlowdown|GpuPowerSlowdown"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname=~"GpuBottleneck|GpuBottleneckSevere"']
    target_matchers:
      - 'alertname=~"GpuHost(CpuBound|MemoryHigh|SwapUsed|Swapping|IowaitHigh|StorageSlow|PacketLoss|TcpRetransmits|RdmaLoss|RdmaCongestion)"'
    equal: [job, instance, subsystem]
  # A failed GPU shows in many ways, and takes its siblings' links along.
  - source_matchers: ['alertname="GpuXidError"', 'severity="critical"']
    target_matchers: ['alertname=~"GpuLost|GpuNeedsService|GpuMemoryErrors"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname=~"GpuLost|GpuXidError"', 'severity="critical"']
    target_matchers: ['alertname=~"GpuNvlinkLost|GpuFabricUnhealthy"']
    equal: [job, instance]
  - source_matchers: ['alertname="GpuLost"']
    target_matchers: ['alertname="GpuExporterSourceStale"', 'source=~"nvml|amdgpu"']
    equal: [job, instance]
  - source_matchers: ['alertname="GpuUnderutilized"']
    target_matchers: ['alertname="GpuMfuLow"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname="GpuMemoryRunningOut"']
    target_matchers: ['alertname="GpuMemorySaturated"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname="GpuMemorySaturated"']
    target_matchers: ['alertname="GpuMemoryHigh"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname="GpuHostSwapping"']
    target_matchers: ['alertname="GpuHostSwapUsed"']
    equal: [job, instance]
