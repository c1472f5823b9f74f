# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-fleet
  interval: 1m
  rules:
  - record: gpu_cause:gpuwhy_gpu_lost_seconds:rate
    expr: |
      clamp_max(max by (job, instance, gpu, uuid, cause) (rate(gpuwhy_gpu_lost_seconds_total{job="gpuwhy", cause!="none"}[2m]) > 0), 1)
  - record: instance:gpuwhy_gpus:count
    expr: |
      count by (job, instance) (group by (job, instance, gpu, uuid) (gpuwhy_gpu_up{job="gpuwhy"}))
  - record: instance:gpuwhy_gpu_utilization_ratio:sum
    expr: |
      sum by (job, instance) (max by (job, instance, gpu, uuid) (gpuwhy_gpu_utilization_ratio{job="gpuwhy"}))
  - record: instance:gpuwhy_gpu_utilization_ratio:count
    expr: |
      count by (job, instance) (max by (job, instance, gpu, uuid) (gpuwhy_gpu_utilization_ratio{job="gpuwhy"}))
  - record: instance_model_driver:gpuwhy_gpus:count
    expr: |
      count by (job, instance, model, driver_version) (group by (job, instance, gpu, uuid, model, driver_version) (gpuwhy_gpu_info{job="gpuwhy"}))
  - record: gpu_fault:gpuwhy_gpu_faults:count
    expr: |
      label_replace(group by (job, instance, gpu) (gpuwhy_gpu_up{job="gpuwhy"} == 0), "fault", "down", "", "")
      or label_replace(group by (job, instance, gpu) (time() - gpuwhy_gpu_xid_last_seen_timestamp_seconds{job="gpuwhy", xid_class=~"hardware|degraded|unknown"} < 3600), "fault", "Xid", "", "")
      or label_replace(group by (job, instance, gpu) (gpuwhy_gpu_ecc_uncorrected_errors{job="gpuwhy"} > 0), "fault", "uncorrected memory errors", "", "")
      or label_replace(group by (job, instance, gpu) (gpuwhy_gpu_recovery_action_info{job="gpuwhy", action!="none"} or gpuwhy_gpu_memory_repair_pending{job="gpuwhy"} == 1 or gpuwhy_gpu_memory_repair_failed{job="gpuwhy"} == 1), "fault", "needs a reset or repair", "", "")
      or label_replace(group by (job, instance, gpu) (gpuwhy_gpu_nvlinks_lost{job="gpuwhy"} > 0), "fault", "NVLinks lost", "", "")
      or label_replace(group by (job, instance, gpu) (gpuwhy_gpu_fabric_info{job="gpuwhy", state!="ready"}), "fault", "fabric not ready", "", "")
      or label_replace(group by (job, instance, gpu) (gpuwhy_gpu_verdict_info{job="gpuwhy", cause=~"thermal|power|clock"}), "fault", "slowed by heat, power or its clock", "", "")
      or label_replace(group by (job, instance, gpu) (gpuwhy_gpu_pcie_degraded{job="gpuwhy"} == 1), "fault", "PCIe degraded", "", "")
