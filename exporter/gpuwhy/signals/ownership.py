"""One name for each job, the same on all of its nodes, and its share of each GPU."""

import re
from collections.abc import Iterable

from gpuwhy.model.metric import Breakdown
from gpuwhy.model.workload import Owner

# What operators append for each rank: Kubeflow and KubeRay, indexed Jobs and JobSets, StatefulSets, Deployments.
_RANK_SUFFIX = re.compile(
    r"-(?:(?:master|worker|launcher|head)(?:-\d+|-[a-z0-9]{5})?|\d+(?:-\d+)?(?:-[a-z0-9]{5})?"
    r"|[b-df-hj-np-tv-z2-9]{8,10}-[b-df-hj-np-tv-z2-9]{5})$"
)


def workload_name(owner: Owner) -> str:
    if owner.hpc_job:
        return f"slurm:{owner.hpc_job}"
    if owner.workload_namespace:
        return f"pod:{owner.workload_namespace}/{_RANK_SUFFIX.sub('', owner.workload_pod)}"
    if owner.workload_pod:
        return f"pod:{owner.workload_pod}"
    if owner.workload_container:
        return f"container:{owner.workload_container}"
    return f"user:{owner.user}" if owner.user else "unnamed"


def shares(owners: Iterable[Owner]) -> Breakdown:
    """Equal, since the driver does not say who used the time."""
    names = sorted(set(map(workload_name, owners)))
    return {name: 1 / len(names) for name in names}
