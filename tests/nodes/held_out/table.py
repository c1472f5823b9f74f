"""Held-out scenarios. They are model-written without sight of the rules, and the answers follow from the promises."""

from tests.nodes.scenario import NODES, Scenario

LOSING, HUNG = ("GpuJobLosingTime",), ("GpuJobHung",)

SCENARIOS = (
    # A batch costs the worker 0.34 s against a step of 0.15 s, so about 55% is lost.
    Scenario(
        "long_documents_in_one_shard",
        "tokenize_in_workers",
        "slow_rank",
        rank=2,
        cause="cpu_loader",
        notified=LOSING,
        variables={"MASTER_ADDR": "n0", "MASTER_PORT": "29500", "SLURM_NTASKS": str(NODES)},
        launcher="tasks",
        slurm_job="481207",
        is_privileged=False,
    ),
    # A wait of 3 s follows each 4 s of training, so about 45% is lost.
    Scenario(
        "throttled_shard_downloads",
        "stream_shards",
        "slow_rank",
        rank=1,
        cause="network",
        notified=LOSING,
        launcher="rendezvous",
        spins=False,
    ),
    # No GPU works for 11 s at a time, as in a hang, but one rank computes and training resumes. About 80% is lost.
    Scenario(
        "negatives_mined_on_the_host",
        "mine_negatives",
        "slow_rank",
        rank=3,
        cause="cpu_main",
        notified=LOSING,
        slurm_job="481311",
    ),
    # Three ranks stand at a barrier for 11.5 s of each 14.6 s, as in a hang. About 60% is lost.
    Scenario(
        "validation_on_the_first_rank",
        "validate_alone",
        "lone_rank",
        rank=0,
        cause="straggler",
        notified=LOSING,
        is_privileged=False,
    ),
    # About 37% is lost, which is short of severe. The node's other GPU stays cool.
    Scenario(
        "one_hot_gpu_of_eight",
        "accumulate",
        "slow_rank",
        rank=5,
        cause="thermal",
        notified=("GpuHardwareSlow",),
        faults={"heat": (5, 0.62)},
        gpus=2,
        kernel_ms=8,
        slurm_job="481422",
    ),
    # A node sends 0.4 to 0.6 MB a step, so 55 to 70% is lost.
    Scenario(
        "congested_fabric_under_fsdp",
        "sharded",
        "all_slow",
        cause="collective",
        notified=LOSING,
        faults={"slow_links": (10,)},
        kernel_ms=15,
        launcher="rendezvous",
        slurm_job="481530",
    ),
    Scenario(
        "prefetch_thread_dies_under_fsdp",
        "sharded",
        "stuck_rank",
        rank=2,
        cause="hang",
        notified=HUNG,
        variables={"CORRUPT_SHARD": "2"},
        kernel_ms=15,
        spins=False,
    ),
    # One rank is at the barrier that ends the epoch, while the others reduce gradients.
    Scenario(
        "one_rank_runs_out_of_batches",
        "short_shard",
        "stuck_rank",
        rank=1,
        cause="hang",
        notified=HUNG,
        launcher="rendezvous",
    ),
)
