# Written by `gpuwhy generate alerts`. Change the config and generate again instead of editing.
groups:
- name: gpuwhy-paces
  interval: 15m
  rules:
  - record: workload:gpuwhy_workload_end_timestamp_seconds:recent
    expr: |
      topk by (job, user, name, model, unit) (11,
        0 * (avg by (workload, job, user, name, model, unit) (max_over_time(gpuwhy_workload_pace{job="gpuwhy"}[30d]))
          and on (job, user, name, model, unit) max_over_time(gpuwhy_workload_pace{job="gpuwhy"}[15m]))
        + on (job, workload, user) group_left () max by (job, workload, user) (max_over_time(gpuwhy_workload_end_timestamp_seconds{job="gpuwhy"}[30d]))
      )
  - record: workload:gpuwhy_workload_pace:recent
    expr: |
      avg by (workload, job, user, name, model, unit) (max_over_time(gpuwhy_workload_pace{job="gpuwhy"}[30d]))
      and last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s])
  - record: workload:gpuwhy_workload_pace:slower_by_ratio
    expr: |
      1 - (((last_over_time(workload:gpuwhy_workload_pace:recent{job="gpuwhy"}[2250s])
        and topk by (job, user, name, model, unit) (1, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s])))
      < on (job, user, name, model, unit) group_left () (
        2.5 * (quantile by (job, user, name, model, unit) (0.25,
          last_over_time(workload:gpuwhy_workload_pace:recent{job="gpuwhy"}[2250s])
          and topk by (job, user, name, model, unit) (11, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))
          unless topk by (job, user, name, model, unit) (1, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s])))
        >= 0.9 * quantile by (job, user, name, model, unit) (0.75,
          last_over_time(workload:gpuwhy_workload_pace:recent{job="gpuwhy"}[2250s])
          and topk by (job, user, name, model, unit) (11, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))
          unless topk by (job, user, name, model, unit) (1, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))))
        - 1.5 * quantile by (job, user, name, model, unit) (0.75,
          last_over_time(workload:gpuwhy_workload_pace:recent{job="gpuwhy"}[2250s])
          and topk by (job, user, name, model, unit) (11, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))
          unless topk by (job, user, name, model, unit) (1, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s])))
        and count by (job, user, name, model, unit) (
          last_over_time(workload:gpuwhy_workload_pace:recent{job="gpuwhy"}[2250s])
          and topk by (job, user, name, model, unit) (11, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))
          unless topk by (job, user, name, model, unit) (1, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))) >= 4
        and quantile by (job, user, name, model, unit) (0.5,
          last_over_time(workload:gpuwhy_workload_pace:recent{job="gpuwhy"}[2250s])
          and topk by (job, user, name, model, unit) (11, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))
          unless topk by (job, user, name, model, unit) (1, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s])))
        >= 0.92 * quantile by (job, user, name, model, unit) (1,
          last_over_time(workload:gpuwhy_workload_pace:recent{job="gpuwhy"}[2250s])
          and topk by (job, user, name, model, unit) (11, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))
          unless topk by (job, user, name, model, unit) (1, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s])))))
      / on (job, user, name, model, unit) group_left () quantile by (job, user, name, model, unit) (0.5,
          last_over_time(workload:gpuwhy_workload_pace:recent{job="gpuwhy"}[2250s])
          and topk by (job, user, name, model, unit) (11, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))
          unless topk by (job, user, name, model, unit) (1, last_over_time(workload:gpuwhy_workload_end_timestamp_seconds:recent{job="gpuwhy"}[2250s]))) < 0.91)
