# Written by `gpuwhy generate alertmanager`. The Helm chart makes an AlertmanagerConfig of it.
route:
  matchers:
  - name: job
    matchType: '='
    value: gpuwhy
  receiver: ticket
  groupBy: [alertname, instance]
  groupWait: 4m
  groupInterval: 5m
  repeatInterval: 4d
  routes:
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuDailyDigest
    receiver: digest
    groupBy: [alertname, job]
    groupWait: 30s
  - matchers:
    - name: severity
      matchType: '='
      value: info
    receiver: nobody
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuHostCpuBound|GpuHostIowaitHigh|GpuHostMemoryHigh|GpuHostPacketLoss|GpuHostRdmaCongestion|GpuHostRdmaLoss|GpuHostStorageSlow|GpuHostSwapUsed|GpuHostSwapping|GpuHostTcpRetransmits|GpuJobStraggler|GpuMemoryErrors|GpuMemorySaturated|GpuMfuLow|GpuNeedsService|GpuPowerSlowdown|GpuThermalSlowdown|GpuUnderutilized|GpuXidError
    - name: severity
      matchType: '='
      value: warning
    receiver: nobody
  - matchers:
    - name: severity
      matchType: '='
      value: critical
    receiver: page
    groupWait: 30s
    repeatInterval: 1d
    routes:
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuJobLosingTime|GpuJobHung|GpuHardwareSlow(Severe)?|GpuSharedResourceSlow(Severe)?
      groupBy: ['...']
      groupWait: 30s
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuJobStraggler|GpuAllocatedIdle|GpuMemoryRunningOut
      - name: workload
        matchType: '!='
        value: ''
      groupBy: [alertname, job, workload, user, cause]
      groupWait: 150s
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuHostMountStuck
      groupBy: [alertname, job, mountpoint]
      groupWait: 10m
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuHostStorageFilling
      groupBy: [alertname, job, mountpoint]
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuHostStorageSlow|GpuHostRdmaLinkLost|GpuExporterDown|GpuThresholdsDiffer
      groupBy: [alertname, job]
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuDriverUnreachable
      groupBy: [alertname, job, missing]
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuNvlinkLost|GpuFabricUnhealthy|GpuPcieDegraded
      groupWait: 10m
  - matchers:
    - name: audience
      matchType: '='
      value: owner
    receiver: ticket
    routes:
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuJobLosingTime|GpuJobHung|GpuHardwareSlow(Severe)?|GpuSharedResourceSlow(Severe)?
      groupBy: ['...']
      groupWait: 30s
    - matchers:
      - name: alertname
        matchType: =~
        value: GpuJobStraggler|GpuAllocatedIdle|GpuMemoryRunningOut
      - name: workload
        matchType: '!='
        value: ''
      groupBy: [alertname, job, workload, user, cause]
      groupWait: 150s
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuJobLosingTime|GpuJobHung|GpuHardwareSlow(Severe)?|GpuSharedResourceSlow(Severe)?
    groupBy: ['...']
    groupWait: 30s
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuJobStraggler|GpuAllocatedIdle|GpuMemoryRunningOut
    - name: workload
      matchType: '!='
      value: ''
    groupBy: [alertname, job, workload, user, cause]
    groupWait: 150s
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuHostMountStuck
    groupBy: [alertname, job, mountpoint]
    groupWait: 10m
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuHostStorageFilling
    groupBy: [alertname, job, mountpoint]
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuHostStorageSlow|GpuHostRdmaLinkLost|GpuExporterDown|GpuThresholdsDiffer
    groupBy: [alertname, job]
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuDriverUnreachable
    groupBy: [alertname, job, missing]
  - matchers:
    - name: alertname
      matchType: =~
      value: GpuNvlinkLost|GpuFabricUnhealthy|GpuPcieDegraded
    groupWait: 10m
inhibitRules:
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuXidError
  - name: severity
    matchType: '='
    value: critical
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuLost|GpuNeedsService|GpuMemoryErrors
  equal: [job, instance, gpu]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuMemoryErrors
  - name: severity
    matchType: '='
    value: critical
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuNeedsService
  equal: [job, instance, gpu]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuLost|GpuXidError
  - name: severity
    matchType: '='
    value: critical
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuNvlinkLost|GpuFabricUnhealthy
  equal: [job, instance]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuLost|GpuDriverUnreachable
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuExporterSourceStale
  - name: source
    matchType: =~
    value: nvml|amdgpu
  equal: [job, instance]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuHardwareSlow(Severe)?
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuNvlinkLost|GpuFabricUnhealthy|GpuPcieDegraded
  equal: [job, instance]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuSharedResourceSlow(Severe)?
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuHostMountStuck
  equal: [job, resource]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuHostMountStuck
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuExporterSourceStale
  - name: source
    matchType: =~
    value: filesystem|nfs|lustre|ceph
  equal: [job, instance]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuInferenceLatencyHigh
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuInferenceQueueGrowing
  equal: [job, instance, server]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuHardwareSlow(Severe)?
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuThermalSlowdown|GpuPowerSlowdown
  equal: [job, instance]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuHardwareSlow(Severe)?
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuJobStraggler
  - name: cause
    matchType: =~
    value: thermal|power|clock
  equal: [job, instance]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuSharedResourceSlow(Severe)?
  - name: resource
    matchType: '='
    value: the RAM
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuHost(MemoryHigh|SwapUsed|Swapping)
  equal: [job, instance]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuSharedResourceSlow(Severe)?
  - name: resource
    matchType: '='
    value: the IP network
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuHost(PacketLoss|TcpRetransmits)
  equal: [job]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuSharedResourceSlow(Severe)?
  - name: resource
    matchType: '='
    value: the RDMA fabric
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuHostRdma(Loss|Congestion)
  equal: [job]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuUnderutilized
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuMfuLow
  equal: [job, instance, gpu]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuMemoryRunningOut
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuMemorySaturated
  equal: [job, instance, gpu]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuMemorySaturated
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuMemoryHigh
  equal: [job, instance, gpu]
- sourceMatch:
  - name: alertname
    matchType: =~
    value: GpuHostSwapping
  targetMatch:
  - name: alertname
    matchType: =~
    value: GpuHostSwapUsed
  equal: [job, instance]
