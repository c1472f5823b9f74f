route:
  receiver: ticket
  group_by: [alertname, instance]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: ['severity="critical"']
      receiver: page
      repeat_interval: 4h
    - matchers: ['severity="info"']
      receiver: nobody

# Nothing is sent until you give `page` and `ticket` a destination, for example:
#   webhook_configs:
#     - url: http://127.0.0.1:8080/alerts
receivers:
  - name: page
  - name: ticket
  - name: nobody

# Where one alert implies another, only the more telling one is sent.
inhibit_rules:
  - source_matchers: ['alertname="GpuBottleneckSevere"']
    target_matchers: ['alertname="GpuBottleneck"']
    equal: [job, instance, gpu]
  # A cause covers the symptoms of its GPU, and those of its subsystem on that node.
  - source_matchers: ['alertname=~"GpuBottleneck|GpuBottleneckSevere"']
    target_matchers: ['alertname=~"GpuUnderutilized|GpuMfuLow"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname=~"GpuBottleneck|GpuBottleneckSevere"']
    target_matchers:
      - 'alertname=~"GpuHost(CpuBound|MemoryHigh|SwapUsed|Swapping|IowaitHigh|StorageSlow|PacketLoss|TcpRetransmits)"'
    equal: [job, instance, subsystem]
  - source_matchers: ['alertname="GpuUnderutilized"']
    target_matchers: ['alertname="GpuMfuLow"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname="GpuMemorySaturated"']
    target_matchers: ['alertname="GpuMemoryHigh"']
    equal: [job, instance, gpu]
  - source_matchers: ['alertname="GpuHostSwapping"']
    target_matchers: ['alertname="GpuHostSwapUsed"']
    equal: [job, instance]
