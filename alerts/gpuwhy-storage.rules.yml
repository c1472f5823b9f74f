# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-storage
  interval: 1m
  rules:
  - alert: GpuHostIowaitHigh
    expr: |
      (avg_over_time(gpuwhy_cpu_iowait_cores{job="gpuwhy"}[5m]) and gpuwhy_cpu_iowait_cores{job="gpuwhy"})
      and ((avg_over_time(gpuwhy_cpu_iowait_ratio{job="gpuwhy"}[5m]) and gpuwhy_cpu_iowait_ratio{job="gpuwhy"}) > 0.1
        or (avg_over_time(gpuwhy_cpu_iowait_cores{job="gpuwhy"}[5m]) and gpuwhy_cpu_iowait_cores{job="gpuwhy"}) >= 2)
    for: 15m
    labels:
      severity: warning
      subsystem: storage
    annotations:
      summary: CPUs wait for I/O.
      description: '{{ $value | printf "%.1f" }} cores of {{ $labels.instance }} wait for I/O; the limits are 10% of all cores or 2 cores.'
      action: Check storage latency and queue depth. With busy GPUs and quiet disks this is harmless.
  - alert: GpuHostStorageSlow
    expr: |
      ((quantile_over_time(0.5, gpuwhy_storage_latency_seconds{job="gpuwhy", kind="flash"}[5m]) and gpuwhy_storage_latency_seconds{job="gpuwhy", kind="flash"}) > 0.01 or
        (quantile_over_time(0.5, gpuwhy_storage_latency_seconds{job="gpuwhy", kind="network"}[5m]) and gpuwhy_storage_latency_seconds{job="gpuwhy", kind="network"}) > 0.05 or
        (quantile_over_time(0.5, gpuwhy_storage_latency_seconds{job="gpuwhy", kind=~"rotating|unknown"}[5m]) and gpuwhy_storage_latency_seconds{job="gpuwhy", kind=~"rotating|unknown"}) > 0.1)
      and ((quantile_over_time(0.5, gpuwhy_storage_operations_per_second{job="gpuwhy"}[5m]) and gpuwhy_storage_operations_per_second{job="gpuwhy"}) >= 10
        or ((quantile_over_time(0.5, gpuwhy_storage_operations_per_second{job="gpuwhy"}[5m]) and gpuwhy_storage_operations_per_second{job="gpuwhy"}) >= 1)
          * (quantile_over_time(0.5, gpuwhy_storage_latency_seconds{job="gpuwhy"}[5m]) and gpuwhy_storage_latency_seconds{job="gpuwhy"}) >= 0.2)
    for: 15m
    labels:
      severity: warning
      subsystem: storage
    annotations:
      summary: Storage answers slowly.
      description: A {{ $labels.operation }} on {{ $labels.device }} ({{ $labels.kind }}) of {{ $labels.instance }} takes {{ $value | humanizeDuration }}.
      action: Find who loads the device with `pidstat -d`, or copy the data set to local NVMe.
  - alert: GpuHostStorageFilling
    expr: |
      gpuwhy_filesystem_used_ratio{job="gpuwhy"} > 0.9
      and gpuwhy_filesystem_read_only{job="gpuwhy"} == 0
    for: 15m
    labels:
      severity: warning
      subsystem: storage
      reason: space
    annotations:
      summary: A file system is filling up.
      description: '{{ $labels.mountpoint }} on {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its space, above 90%.'
      action: Grow the file system, or have the owners remove checkpoints and caches that no job needs.
  - alert: GpuHostStorageFilling
    expr: |
      gpuwhy_filesystem_inodes_used_ratio{job="gpuwhy"} > 0.9
      and gpuwhy_filesystem_read_only{job="gpuwhy"} == 0
    for: 15m
    labels:
      severity: warning
      subsystem: storage
      reason: inodes
    annotations:
      summary: A file system is filling up.
      description: '{{ $labels.mountpoint }} on {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its inodes, above 90%.'
      action: Grow the file system, or have the owners remove checkpoints and caches that no job needs.
  - alert: GpuHostStorageFilling
    expr: |
      gpuwhy_filesystem_used_ratio{job="gpuwhy"}
      and predict_linear(gpuwhy_filesystem_available_bytes{job="gpuwhy"}[6h], 86400) < 0
      and predict_linear(gpuwhy_filesystem_available_bytes{job="gpuwhy"}[1h], 86400) < 0
      and gpuwhy_filesystem_available_bytes{job="gpuwhy"} offset 1h
      and gpuwhy_filesystem_read_only{job="gpuwhy"} == 0
    for: 15m
    labels:
      severity: warning
      subsystem: storage
      reason: trend
    annotations:
      summary: A file system is filling up.
      description: '{{ $labels.mountpoint }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full and at this rate runs out within 1d.'
      action: Find what is writing, and limit the number of checkpoints that it keeps.
