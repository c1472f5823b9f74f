# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-ranks
  interval: 1m
  rules:
  - record: rank:gpuwhy_rank_stalled_seconds:max
    expr: |
      max by (job, workload, instance, gpu, rank, pid, user, state, confidence, line) (
        gpuwhy_rank_stalled_seconds{job="gpuwhy", state!="gone"}
        or gpuwhy_rank_stalled_seconds{job="gpuwhy", state="gone"} < on (job, workload) group_left () max by (job, workload) (gpuwhy_rank_stalled_seconds{job="gpuwhy", state="waiting"}) + 60
      )
  - record: workload:gpuwhy_ranks:count
    expr: |
      max by (job, workload) (gpuwhy_rank_world_size{job="gpuwhy"})
      or max by (job, workload) (
        count by (job, workload) (group by (job, workload, instance, gpu, rank, pid) (gpuwhy_rank_seconds_total{job="gpuwhy", part="judged"} unless on (job, instance, gpu, workload, pid) gpuwhy_rank_stalled_seconds{job="gpuwhy", state="gone"}))
        or label_replace(workload:gpuwhy_ranks:count{job="gpuwhy"}, "is", "earlier", "", "") and on (job, workload) gpuwhy_rank_seconds_total{job="gpuwhy", part="judged"}
      )
  - record: workload:gpuwhy_rank_stalled_seconds:hung
    expr: |
      min by (job, workload, user) (rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state!="gone"})
      unless on (job, workload) (gpuwhy_rank_seconds_total{job="gpuwhy", part="judged"} unless on (job, instance, gpu, workload, pid) gpuwhy_rank_stalled_seconds{job="gpuwhy"})
      and on (job, workload) count by (job, workload) (rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy"}) >= workload:gpuwhy_ranks:count{job="gpuwhy"}
      and on (job, workload) (
        rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", confidence="high"}
        or rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state="waiting"} and on (job, workload) rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state!="waiting"}
        or rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state=~"idle|blocked"} and on (job, workload) rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state="stopped"}
      )
  - record: workload:gpuwhy_rank_stalled_seconds:odd
    expr: |
      topk by (job, workload) (1,
        rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state="gone"}
        or on (job, workload) rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state="stopped"}
        or on (job, workload) (rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state="idle"} or on (job, workload) rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state="blocked"} and on (job, workload) count by (job, workload) (rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state="blocked"}) == 1)
          and on (job, workload) rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", state="waiting"}
        or on (job, workload) rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", line!=""} and on (job, workload, line) count by (job, workload, line) (rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", line!=""}) == 1
          and on (job, workload) count by (job, workload) (count by (job, workload, line) (rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", line!=""})) == 2
          and on (job, workload) count by (job, workload) (rank:gpuwhy_rank_stalled_seconds:max{job="gpuwhy", line!=""}) > 2
      )
  - record: rank_part:gpuwhy_rank_seconds:ratio
    expr: |
      sum by (job, workload, instance, gpu, rank, pid, part) (increase(gpuwhy_rank_seconds_total{job="gpuwhy", part=~"own|lost|standstill|work"}[10m]))
      / ignoring (part) group_left () (
        sum by (job, workload, instance, gpu, rank, pid, part) (increase(gpuwhy_rank_seconds_total{job="gpuwhy", part="judged"}[10m])) > 0
        and on (job, instance, gpu, workload, pid) (gpuwhy_rank_seconds_total{job="gpuwhy", part="judged"} unless on (job, instance, gpu, workload, pid) gpuwhy_rank_stalled_seconds{job="gpuwhy", state="gone"})
      )
  - record: workload_part:gpuwhy_rank_seconds:min_ratio
    expr: |
      min by (job, workload, part) (rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy"})
  - record: workload_part:gpuwhy_rank_seconds:max_ratio
    expr: |
      max by (job, workload, part) (rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy"})
  - record: workload:gpuwhy_rank_seconds:mean_lost_ratio
    expr: |
      avg by (job, workload) (rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy", part="lost"})
  - record: workload:gpuwhy_rank_seconds:culprit
    expr: |
      max without (part) (
      label_replace(
        bottomk by (job, workload) (1, rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy", part="standstill"})
        and on (job, workload) workload_part:gpuwhy_rank_seconds:min_ratio{job="gpuwhy", part="standstill"} <= 0.5 * (workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="standstill"} >= 0.1)
        and on (job, workload) workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="own"} < on (job, workload) 0.5 * workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="standstill"},
        "situation", "lone_rank", "", "")
      or on (job, workload) label_replace(
        topk by (job, workload) (1, rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy", part="own"} >= 0.1)
        and on (job, workload) workload_part:gpuwhy_rank_seconds:min_ratio{job="gpuwhy", part="own"} <= workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="own"} - 0.1
        and on (job, workload) sum by (job, workload) (rank_part:gpuwhy_rank_seconds:ratio{job="gpuwhy", part="own"} >= 0.1) >= on (job, workload) 0.5 * workload:gpuwhy_rank_seconds:mean_lost_ratio{job="gpuwhy"}
        and on (job, workload) (
          workload_part:gpuwhy_rank_seconds:min_ratio{job="gpuwhy", part="lost"} >= on (job, workload) 0.7 * workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="own"}
          or workload_part:gpuwhy_rank_seconds:min_ratio{job="gpuwhy", part="work"} >= on (job, workload) workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="work"} * on (job, workload) (1 - 0.5 * workload_part:gpuwhy_rank_seconds:max_ratio{job="gpuwhy", part="own"})
        ),
        "situation", "slow_rank", "", ""))
  - record: workload:gpuwhy_rank_seconds:lost_ratio
    expr: |
      max by (job, workload) (workload:gpuwhy_rank_seconds:culprit{job="gpuwhy", situation="slow_rank"} or workload:gpuwhy_rank_seconds:mean_lost_ratio{job="gpuwhy"})
