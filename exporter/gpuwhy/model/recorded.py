"""Names the recorded series that both the Fleet dashboard and `gpuwhy jobs --prometheus` read.

A sample holds the GPU-seconds since the rules last ran, so a sum over time needs no knowledge of their interval.
"""

CHARGED = "instance_workload_finding:gpuwhy_charged_seconds:increase"
"""Has the lost time by job, `cause` and `finding`. Time with `waited` is that of other ranks, on any node."""
HELD = "instance_workload:gpuwhy_workload_gpu_held_seconds:increase"
