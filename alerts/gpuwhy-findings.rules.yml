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
  - record: workload:gpuwhy_gpu_finding_lost_seconds:slowest
    expr: |
      group by (job, workload, instance, gpu) (
        workload:gpuwhy_rank_seconds:culprit{job="gpuwhy", situation="slow_rank"}
        or topk by (job, workload) (1, sum by (job, workload, instance, gpu) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", cause!~"straggler|collective|small_kernels|interconnect|hang"}) >= 0.1)
        - on (job, workload) group_left () sum by (job, workload) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", cause!~"straggler|collective|small_kernels|interconnect|hang"}) / count by (job, workload) (rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy", part="own"}) >= 0.05
        and on (job, workload) (
          workload_part:gpuwhy_rank_seconds:min_ratio{job="gpuwhy", part="lost"} >= on (job, workload) 0.7 * workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="own"}
          or workload_part:gpuwhy_rank_seconds:min_ratio{job="gpuwhy", part="work"} >= on (job, workload) workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="work"} * on (job, workload) (1 - 0.5 * workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="own"})
        )
        unless on (job, workload) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy"}
      )
  - record: gpu_finding:gpuwhy_gpu_finding_lost_seconds:of_the_slowest
    expr: |
      sum by (job, instance, workload, user, cause, pattern) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", cause!~"straggler|collective|small_kernels|interconnect|hang"} and on (job, workload, instance, gpu) workload:gpuwhy_gpu_finding_lost_seconds:slowest{job="gpuwhy"}) * on (job, workload) group_left () count by (job, workload) (rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy", part="own"})
      - on (job, workload, cause, pattern) group_left () sum by (job, workload, cause, pattern) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", cause!~"straggler|collective|small_kernels|interconnect|hang"}) > 0
  - record: gpu_finding:gpuwhy_gpu_finding_lost_seconds:beside_a_wait
    expr: |
      label_replace(label_replace(
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", cause!~"straggler|collective"} and on (job, workload, instance) gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause=~"straggler|interconnect"} unless on (job, workload) (workload:gpuwhy_gpu_finding_lost_seconds:slowest{job="gpuwhy"} or workload:gpuwhy_rank_seconds:culprit{job="gpuwhy", situation="lone_rank"}),
        "apart", "$1", "instance", "(.*)"),
        "apart", "", "workload", "(slurm|pod|launch):.+")
  - record: instance_workload_finding:gpuwhy_charged_seconds:increase
    expr: |
      (sum by (job, instance, workload, user, cause, finding) (label_replace(label_replace(label_replace(
        label_replace(label_replace(
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause=~"straggler|collective", pattern=""},
        "apart", "$1", "instance", "(.*)"),
        "apart", "", "workload", "(slurm|pod|launch):.+") and on (job, workload) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy", situation="lone_rank"},
        "pattern", "lone_rank", "", "")
        or gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"} unless (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause=~"straggler|collective|small_kernels|interconnect"} and on (job, workload) workload:gpuwhy_gpu_finding_lost_seconds:slowest{job="gpuwhy"})
        unless ignoring (apart) (label_replace(label_replace(
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause=~"straggler|collective", pattern=""},
        "apart", "$1", "instance", "(.*)"),
        "apart", "", "workload", "(slurm|pod|launch):.+") and on (job, workload) workload:gpuwhy_rank_seconds:culprit{job="gpuwhy", situation="lone_rank"} or label_replace(label_replace(
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause=~"straggler|collective", pattern=""},
        "apart", "$1", "instance", "(.*)"),
        "apart", "", "workload", "(slurm|pod|launch):.+") and on (job, workload, apart) gpu_finding:gpuwhy_gpu_finding_lost_seconds:beside_a_wait{job="gpuwhy"}), "finding", "$1", "cause", "(.*)"), "finding", "$1", "pattern", "(.+)"))
      or label_replace(
        sum by (job, instance, workload, user, cause, finding) (label_replace(label_replace((gpu_finding:gpuwhy_gpu_finding_lost_seconds:of_the_slowest{job="gpuwhy"} >= on (job, workload) group_left () 0.2 * max by (job, workload) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:of_the_slowest{job="gpuwhy"})) * on (job, workload) group_left () ((count by (job, workload) (rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy", part="own"}) * sum by (job, workload) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", cause!~"straggler|collective|small_kernels|interconnect|hang"} and on (job, workload, instance, gpu) workload:gpuwhy_gpu_finding_lost_seconds:slowest{job="gpuwhy"}) - sum by (job, workload) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", subsystem!="none", cause!~"straggler|collective|small_kernels|interconnect|hang"}) > 0) / sum by (job, workload) ((gpu_finding:gpuwhy_gpu_finding_lost_seconds:of_the_slowest{job="gpuwhy"} >= on (job, workload) group_left () 0.2 * max by (job, workload) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:of_the_slowest{job="gpuwhy"}))))
        or gpu_finding:gpuwhy_gpu_finding_lost_seconds:beside_a_wait{job="gpuwhy"} * on (job, workload, apart) group_left () (sum by (job, workload, apart) (label_replace(label_replace(
        gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy", cause=~"straggler|collective", pattern=""},
        "apart", "$1", "instance", "(.*)"),
        "apart", "", "workload", "(slurm|pod|launch):.+")) / sum by (job, workload, apart) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:beside_a_wait{job="gpuwhy"})), "finding", "$1", "cause", "(.*)"), "finding", "$1", "pattern", "(.+)")),
        "waited", "true", "", "")) * 60
      * on (job, instance, workload, user) group_left (name, group) (topk by (job, instance, workload, user) (1, gpuwhy_workload_info{job="gpuwhy"}) or on (job, instance, workload, user) group by (job, instance, workload, user) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"} or gpuwhy_workload_gpu_held_seconds_total{job="gpuwhy"}))
  - record: instance_workload:gpuwhy_workload_gpu_held_seconds:increase
    expr: |
      (max by (job, instance, workload, user) (
        (gpuwhy_workload_gpu_held_seconds_total{job="gpuwhy"} - gpuwhy_workload_gpu_held_seconds_total{job="gpuwhy"} offset 1m >= 0 or gpuwhy_workload_gpu_held_seconds_total{job="gpuwhy"})
        and ignoring (workload, user) up{job="gpuwhy"} offset 1m == 1
      ) / 60 > 0) * 60
      * on (job, instance, workload, user) group_left (name, group) (topk by (job, instance, workload, user) (1, gpuwhy_workload_info{job="gpuwhy"}) or on (job, instance, workload, user) group by (job, instance, workload, user) (gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate{job="gpuwhy"} or gpuwhy_workload_gpu_held_seconds_total{job="gpuwhy"}))
  - record: instance_finding:gpuwhy_charged_seconds:increase
    expr: |
      sum by (job, instance, cause, finding, waited) (instance_workload_finding:gpuwhy_charged_seconds:increase{job="gpuwhy"})
  - record: instance_workload_party:gpuwhy_charged_seconds:increase
    expr: |
      sum by (job, instance, workload, user, group, party) (label_replace(label_replace(label_replace(label_replace(
        instance_workload_finding:gpuwhy_charged_seconds:increase{job="gpuwhy"},
        "party", "owner", "", ""),
        "party", "node", "finding", "thermal|power|clock|interconnect|cpu_contention|degraded_link|slow_device|host_memory"),
        "party", "shared", "finding", "remote_mount|packet_loss"),
        "party", "unclear", "finding", "unknown|straggler|collective"))
