"""The scenarios that the rules were written for, and tuned on."""

from tests.nodes.scenario import Scenario

TICKET, PAGE = ("GpuJobLosingTime",), ("GpuJobHung",)


def odd(name, fault, situation, rank, cause, notified=TICKET, variables=None, **more):
    variables = {"FAULT": fault, "ODD_RANK": rank} | (variables or {})
    return Scenario(name, "data_parallel", situation, rank, cause, notified, variables, **more)


def on_the_cluster(name, situation, rank, cause, notified, faults, **more):
    return Scenario(name, "data_parallel", situation, rank, cause, notified, faults=faults, **more)


SCENARIOS = (
    Scenario("healthy", "data_parallel", "none"),
    odd("slow_loader", "loader", "slow_rank", 5, "cpu_loader", gpus=2, slurm_job="4711"),
    odd("slow_loader_unprivileged", "loader", "slow_rank", 2, "cpu_loader", is_privileged=False),
    odd("sleeps_under_fsdp", "sleep", "slow_rank", 3, "application", variables={"SHARDED": 1}, launcher="rendezvous"),
    odd("slow_loader_under_gloo", "loader", "slow_rank", 1, "cpu_loader", spins=False),
    odd("rank_0_tokenizes", "tokenize", "slow_rank", 0, "cpu_main", slurm_job="4712"),
    odd("rank_0_saves", "save", "slow_rank", 0, "storage_write"),
    odd("rank_0_evaluates", "evaluate", "lone_rank", 0, "straggler"),
    odd("deadlock", "deadlock", "stuck_rank", 2, "hang", PAGE, slurm_job="4713"),
    on_the_cluster("hot_gpu", "slow_rank", 1, "thermal", ("GpuHardwareSlow",), {"heat": (1, 0.6)}),
    on_the_cluster("dead_rank", "dead_rank", 3, "hang", PAGE, {"kill": (3,)}),
    on_the_cluster("node_cut_off", "all_stuck", None, "hang", PAGE, {"cut_off": (2,)}),
    on_the_cluster("slow_fabric", "all_slow", None, "collective", TICKET, {"slow_links": (15,)}),
    Scenario(
        "barrier_on_a_node_not_scraped",
        "data_parallel",
        "may_hang",
        cause="collective",
        notified=(*TICKET, "GpuExporterDown"),
        variables={"FAULT": "tokenize", "ODD_RANK": 0},
        faults={"stop_scraping": (0,)},
        has_timed_loss=False,
    ),
    Scenario("uneven_pipeline", "pipeline", "uneven", has_timed_loss=False),
    Scenario("independent_tasks", "tasks", "none", None, "application", TICKET, launcher="tasks", slurm_job="4714"),
)
