# Written by `gpuwhy generate alertmanager`. Nothing is sent until you give the receivers `page`, `ticket` and `digest`
# a destination; receivers.example.yml shows how. Alerts that go to `nobody` are summed up in the digest.
templates: [gpuwhy.tmpl]
receivers:
- name: page
- name: ticket
- name: digest
- name: nobody
route:
  receiver: ticket
  group_by: [alertname, instance]
  group_wait: 4m
  group_interval: 5m
  repeat_interval: 4d
  routes:
  - matchers: [alertname=~"GpuDailyDigest"]
    receiver: digest
    group_by: [alertname, job]
    group_wait: 30s
  - matchers: [severity="info"]
    receiver: nobody
  - matchers: [alertname=~"GpuHostCpuBound|GpuHostIowaitHigh|GpuHostMemoryHigh|GpuHostPacketLoss|GpuHostRdmaCongestion|GpuHostRdmaLoss|GpuHostStorageSlow|GpuHostSwapUsed|GpuHostSwapping|GpuHostTcpRetransmits|GpuJobStraggler|GpuMemoryErrors|GpuMemorySaturated|GpuMfuLow|GpuNeedsService|GpuPowerSlowdown|GpuThermalSlowdown|GpuUnderutilized|GpuXidError",
      severity="warning"]
    receiver: nobody
  - matchers: [severity="critical"]
    receiver: page
    group_wait: 30s
    repeat_interval: 1d
    routes:
    - matchers: ['alertname=~"GpuJobLosingTime|GpuJobHung|GpuHardwareSlow(Severe)?|GpuSharedResourceSlow(Severe)?"']
      group_by: ['...']
      group_wait: 30s
    - matchers: [alertname=~"GpuJobStraggler|GpuAllocatedIdle|GpuMemoryRunningOut", workload!=""]
      group_by: [alertname, job, workload, user, cause]
      group_wait: 150s
    - matchers: [alertname=~"GpuHostMountStuck"]
      group_by: [alertname, job, mountpoint]
      group_wait: 10m
    - matchers: [alertname=~"GpuHostStorageFilling"]
      group_by: [alertname, job, mountpoint]
    - matchers: [alertname=~"GpuHostStorageSlow|GpuHostRdmaLinkLost|GpuExporterDown|GpuThresholdsDiffer"]
      group_by: [alertname, job]
    - matchers: [alertname=~"GpuDriverUnreachable"]
      group_by: [alertname, job, missing]
    - matchers: [alertname=~"GpuNvlinkLost|GpuFabricUnhealthy|GpuPcieDegraded"]
      group_wait: 10m
  - matchers: [audience="owner"]
    receiver: ticket
    routes:
    - matchers: ['alertname=~"GpuJobLosingTime|GpuJobHung|GpuHardwareSlow(Severe)?|GpuSharedResourceSlow(Severe)?"']
      group_by: ['...']
      group_wait: 30s
    - matchers: [alertname=~"GpuJobStraggler|GpuAllocatedIdle|GpuMemoryRunningOut", workload!=""]
      group_by: [alertname, job, workload, user, cause]
      group_wait: 150s
  - matchers: ['alertname=~"GpuJobLosingTime|GpuJobHung|GpuHardwareSlow(Severe)?|GpuSharedResourceSlow(Severe)?"']
    group_by: ['...']
    group_wait: 30s
  - matchers: [alertname=~"GpuJobStraggler|GpuAllocatedIdle|GpuMemoryRunningOut", workload!=""]
    group_by: [alertname, job, workload, user, cause]
    group_wait: 150s
  - matchers: [alertname=~"GpuHostMountStuck"]
    group_by: [alertname, job, mountpoint]
    group_wait: 10m
  - matchers: [alertname=~"GpuHostStorageFilling"]
    group_by: [alertname, job, mountpoint]
  - matchers: [alertname=~"GpuHostStorageSlow|GpuHostRdmaLinkLost|GpuExporterDown|GpuThresholdsDiffer"]
    group_by: [alertname, job]
  - matchers: [alertname=~"GpuDriverUnreachable"]
    group_by: [alertname, job, missing]
  - matchers: [alertname=~"GpuNvlinkLost|GpuFabricUnhealthy|GpuPcieDegraded"]
    group_wait: 10m
inhibit_rules:
- source_matchers: [alertname=~"GpuXidError", severity="critical"]
  target_matchers: [alertname=~"GpuLost|GpuNeedsService|GpuMemoryErrors"]
  equal: [job, instance, gpu]
- source_matchers: [alertname=~"GpuMemoryErrors", severity="critical"]
  target_matchers: [alertname=~"GpuNeedsService"]
  equal: [job, instance, gpu]
- source_matchers: [alertname=~"GpuLost|GpuXidError", severity="critical"]
  target_matchers: [alertname=~"GpuNvlinkLost|GpuFabricUnhealthy"]
  equal: [job, instance]
- source_matchers: [alertname=~"GpuLost|GpuDriverUnreachable"]
  target_matchers: [alertname=~"GpuExporterSourceStale", source=~"nvml|amdgpu"]
  equal: [job, instance]
- source_matchers: ['alertname=~"GpuHardwareSlow(Severe)?"']
  target_matchers: [alertname=~"GpuNvlinkLost|GpuFabricUnhealthy|GpuPcieDegraded"]
  equal: [job, instance]
- source_matchers: ['alertname=~"GpuSharedResourceSlow(Severe)?"']
  target_matchers: [alertname=~"GpuHostMountStuck"]
  equal: [job, resource]
- source_matchers: [alertname=~"GpuHostMountStuck"]
  target_matchers: [alertname=~"GpuExporterSourceStale", source=~"filesystem|nfs|lustre|ceph"]
  equal: [job, instance]
- source_matchers: [alertname=~"GpuInferenceLatencyHigh"]
  target_matchers: [alertname=~"GpuInferenceQueueGrowing"]
  equal: [job, instance, server]
- source_matchers: ['alertname=~"GpuHardwareSlow(Severe)?"']
  target_matchers: [alertname=~"GpuThermalSlowdown|GpuPowerSlowdown"]
  equal: [job, instance]
- source_matchers: ['alertname=~"GpuHardwareSlow(Severe)?"']
  target_matchers: [alertname=~"GpuJobStraggler", cause=~"thermal|power|clock"]
  equal: [job, instance]
- source_matchers: ['alertname=~"GpuSharedResourceSlow(Severe)?"', resource="the RAM"]
  target_matchers: [alertname=~"GpuHost(MemoryHigh|SwapUsed|Swapping)"]
  equal: [job, instance]
- source_matchers: ['alertname=~"GpuSharedResourceSlow(Severe)?"', resource="the IP network"]
  target_matchers: [alertname=~"GpuHost(PacketLoss|TcpRetransmits)"]
  equal: [job]
- source_matchers: ['alertname=~"GpuSharedResourceSlow(Severe)?"', resource="the RDMA fabric"]
  target_matchers: [alertname=~"GpuHostRdma(Loss|Congestion)"]
  equal: [job]
- source_matchers: [alertname=~"GpuUnderutilized"]
  target_matchers: [alertname=~"GpuMfuLow"]
  equal: [job, instance, gpu]
- source_matchers: [alertname=~"GpuMemoryRunningOut"]
  target_matchers: [alertname=~"GpuMemorySaturated"]
  equal: [job, instance, gpu]
- source_matchers: [alertname=~"GpuMemorySaturated"]
  target_matchers: [alertname=~"GpuMemoryHigh"]
  equal: [job, instance, gpu]
- source_matchers: [alertname=~"GpuHostSwapping"]
  target_matchers: [alertname=~"GpuHostSwapUsed"]
  equal: [job, instance]
