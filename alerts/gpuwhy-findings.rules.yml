# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-findings
  interval: 1m
  rules:
  - record: gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate
    expr: |
      max by (job, instance, gpu, uuid, workload, user, cause, subsystem, pattern, confidence, scope, resource) (
        (gpuwhy_gpu_finding_lost_seconds_total{job="gpuwhy"} - gpuwhy_gpu_finding_lost_seconds_total{job="gpuwhy"} offset 1m >= 0 or gpuwhy_gpu_finding_lost_seconds_total{job="gpuwhy"})
        and ignoring (gpu, uuid, workload, user, cause, subsystem, pattern, confidence, scope, resource) up{job="gpuwhy"} offset 1m == 1
      ) / 60 > 0
  - record: finding:gpuwhy_finding_info:group
    expr: |
      group by (job, finding, title, fix) (gpuwhy_finding_info{job="gpuwhy"})
  - record: instance_finding:gpuwhy_gpu_finding_lost_seconds:rate
    expr: |
      sum by (job, instance, finding) (label_replace(label_replace(sum by (job, instance, cause, pattern) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"}), "finding", "$1", "cause", "(.*)"), "finding", "$1", "pattern", "(.+)"))
