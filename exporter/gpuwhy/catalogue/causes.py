"""Gives each cause its usual first step, which is what alerts show.

A verdict's own advice is more exact, but as a label it would restart an alert's `for` period at each change.
"""

from gpuwhy.model import caveats
from gpuwhy.model.cause import Cause

FIXES = {
    Cause.CPU_LOADER: f"Make preprocessing cheaper, or add workers; {caveats.WORKERS}.",
    Cause.CPU_MAIN: "`gpuwhy diagnose` names the line to move out of the loop.",
    Cause.CPU_QUOTA: "Raise or remove the job's CPU limit.",
    Cause.CPU_AFFINITY: "Give the job more cores.",
    Cause.CPU_CONTENTION: "Move the other CPU load away, or reserve cores for the job.",
    Cause.SWAP: "Free RAM or raise the job's memory limit.",
    Cause.MEMORY_PRESSURE: "Raise the job's memory limit, or free RAM for the page cache.",
    Cause.STORAGE_READ: "Raise the job's I/O limit, or copy the data set to local NVMe.",
    Cause.STORAGE_WRITE: f"Save checkpoints to faster storage, or less often; {caveats.RARER_SAVES}.",
    Cause.NETWORK: "Check the path and the peer, or cache the data set on local NVMe.",
    Cause.INTERCONNECT: "Check the RDMA and NVLink counters of the job's nodes.",
    Cause.THERMAL: "Check the GPU's cooling.",
    Cause.POWER: "Check the GPU's power limit and the power supplies.",
    Cause.PCIE: "Use pinned memory, and check the link's width and generation.",
    Cause.VRAM_BANDWIDTH: f"Fuse kernels with torch.compile, or use smaller data types; {caveats.TRY_FIRST}.",
    Cause.VRAM_CAPACITY: "Serve fewer requests at once, or add replicas.",
    Cause.SMALL_KERNELS: f"Use a larger batch, or torch.compile; {caveats.TRY_FIRST}.",
    Cause.NO_TENSOR_CORES: f"Use mixed precision; {caveats.COARSER}.",
    Cause.STRAGGLER: "Fix the cause of the slowest GPU of the job.",
    Cause.COLLECTIVE: "`gpuwhy job ID --prometheus URL` compares the ranks of all nodes,"
    " and names any that the others wait for.",
    Cause.HANG: "`gpuwhy job ID` shows the odd rank; if it is stuck, restart from the last checkpoint.",
    Cause.APPLICATION: "`gpuwhy diagnose` names the line with the lock or the sleep.",
    Cause.CLOCK: "Reset the GPU's clock settings, or else drain the node and power it off and on.",
}
