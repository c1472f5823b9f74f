"""The scenarios that the rules were written against.

A job spins while it waits for its GPU. It blocks instead where the lab's two cores have no room for that.
"""

from tests.lab.scenario import Job, Scenario

DIRECT, COLD = {"read": "direct"}, {"read": "cold"}
REMOTE = {"server": True, "fetch_kib": 2048}
RANK = {"helpers": True, "server": True}
SWAPPABLE = {"anonymous_mib": 128, "touch_pages": 3000}
CACHED = {"read": "cached", "read_kib": 16384}

HEALTHY = (
    Scenario("healthy", Job("none", {"read": "cached"})),
    Scenario("healthy_beside_disk_load", Job("none", faults={"disk_neighbour": 0})),
    Scenario("healthy_beside_a_hog", Job("none", faults={"hogs": 1})),
    Scenario("healthy_with_stale_swap", Job("none", faults={"stale_swap": 64})),
    Scenario("healthy_with_loss", Job("none", REMOTE | {"fetch_kib": 512}, faults={"loss_per_thousand": 2})),
    Scenario("healthy_spinning_rank", Job("none", RANK)),
    Scenario("healthy_with_busy_workers", Job("none", {"decode_ms": 60, "spin": False})),
    Scenario("healthy_light_server", Job("none", {"loader": "none", "decode_ms": 2}, {"request_gap_ms": 150})),
    Scenario("healthy_near_the_gate", Job("none", then={"main_cpu_ms": 9})),
    Scenario("healthy_near_the_gate_blocking", Job("none", {"spin": False}, {"main_cpu_ms": 9})),
    Scenario("healthy_near_the_gate_with_a_call", Job("none", RANK, {"main_call_ms": 8})),
    Scenario(
        "healthy_near_the_gate_with_busy_workers", Job("none", {"workers": 1, "decode_ms": 35}, {"main_cpu_ms": 8})
    ),
    Scenario("healthy_after_its_start", Job("none", {"start_up_ms": 12_000})),
    Scenario("healthy_near_the_gate_after_its_start", Job("none", {"start_up_ms": 12_000, "main_cpu_ms": 9})),
)
FAULTED = (
    Scenario("holds_the_gpu_without_work", Job("no_work", then={"main_sleep_ms": 600_000}, patterns=())),
    Scenario("frozen", Job("no_work", faults={"freeze": True}, patterns=("paused",))),
    Scenario("starved_from_its_first_step", Job("cpu_loader", {"start_up_ms": 12_000, "workers": 1, "decode_ms": 120})),
    Scenario(
        "decoder_processes",
        Job("cpu_loader", {"workers": 3}, {"child_decode_ms": 150}, patterns=("decoder_processes",)),
    ),
    Scenario(
        "thread_pools",
        Job("cpu_loader", {"workers": 4, "matrix_products": 1}, {"matrix_products": 40}, patterns=("thread_pools",)),
    ),
    Scenario("tracker_in_the_loop", Job("network", RANK, {"main_call_ms": 150}, patterns=("blocking_call",))),
    Scenario(
        "uninterruptible_beside_disk_load",
        Job("application", then={"main_vfork_ms": 100}, faults={"disk_neighbour": 0}, patterns=()),
    ),
    Scenario(
        "checkpoints_into_the_page_cache",
        Job(
            "storage_write",
            then={"checkpoint_every": 4, "checkpoint_mib": 128, "checkpoint_syncs": False},
            patterns=("checkpoint",),
        ),
    ),
    Scenario(
        "buffered_fuse_beside_disk_load",
        Job(
            "storage_read",
            {"read": "buffered_fuse", "read_kib": 128},
            faults={"fuse_delay_ms": 220, "disk_neighbour": 0},
            patterns=("remote_mount",),
        ),
    ),
    Scenario("main_blocking", Job("cpu_main", {"spin": False}, {"main_cpu_ms": 90}, patterns=())),
    Scenario("sleep_for_half_the_time", Job("application", then={"main_sleep_ms": 50}, patterns=("sleep",))),
    Scenario("decode_severe", Job("cpu_loader", {"workers": 1}, {"decode_ms": 120})),
    Scenario("decode_mild", Job("cpu_loader", {"workers": 1}, {"decode_ms": 65})),
    Scenario("decode_short_epochs", Job("cpu_loader", {"workers": 1, "epoch_batches": 15}, {"decode_ms": 110})),
    Scenario("decode_too_many_workers", Job("cpu_loader", {"workers": 6}, {"decode_ms": 200})),
    Scenario(
        "decode_in_threads",
        Job("cpu_loader", {"loader": "threads", "workers": 4}, {"decode_ms": 110, "decode_holds_gil": True}),
    ),
    Scenario("main_severe", Job("cpu_main", then={"main_cpu_ms": 90})),
    Scenario("main_mild", Job("cpu_main", RANK, {"main_cpu_ms": 20})),
    Scenario("main_without_workers", Job("cpu_main", {"workers": 0, "decode_ms": 1}, {"decode_ms": 60})),
    Scenario("quota_severe", Job("cpu_quota", {"decode_ms": 40}, faults={"quota": 0.3})),
    Scenario("quota_mild", Job("cpu_quota", {"decode_ms": 40}, faults={"quota": 0.65})),
    Scenario("affinity_severe", Job("cpu_affinity", {"workers": 3}, {"decode_ms": 90}, {"one_core": True})),
    Scenario("affinity_mild", Job("cpu_affinity", then={"decode_ms": 62}, faults={"one_core": True})),
    Scenario("contention_severe", Job("cpu_contention", {"decode_ms": 40}, faults={"shares": 128, "hogs": 8})),
    Scenario("contention_mild", Job("cpu_contention", {"decode_ms": 60}, faults={"hogs": 3})),
    Scenario("swap_severe", Job("swap", SWAPPABLE, {"touch_pages": 8000}, {"memory_limit": 200})),
    Scenario("swap_mild", Job("swap", SWAPPABLE, {"touch_pages": 4500}, {"memory_limit": 230})),
    Scenario(
        "thrash_severe", Job("memory_pressure", CACHED, faults={"squeeze_memory": 200, "read_mib_per_second": 100})
    ),
    Scenario("thrash_mild", Job("memory_pressure", CACHED, faults={"squeeze_memory": 100, "read_mib_per_second": 100})),
    Scenario("read_limit_severe", Job("storage_read", DIRECT, faults={"read_mib_per_second": 30})),
    Scenario("read_limit_mild", Job("storage_read", COLD, faults={"read_mib_per_second": 64})),
    Scenario(
        "read_through_mmap", Job("storage_read", {"read": "mmap"}, faults={"read_mib_per_second": 30, "stale_swap": 64})
    ),
    Scenario(
        "read_crowded_disk",
        Job("storage_read", DIRECT, {"read": "small_files", "read_kib": 64}, {"disk_neighbour": 64}),
    ),
    Scenario("read_small_files", Job("storage_read", {"read": "small_files", "read_kib": 64}, {"read_kib": 12288})),
    Scenario("read_fuse", Job("storage_read", {"read": "fuse", "read_kib": 128}, faults={"fuse_delay_ms": 220})),
    Scenario(
        "write_severe",
        Job("storage_write", then={"checkpoint_every": 10, "checkpoint_mib": 32}, faults={"write_mib_per_second": 40}),
    ),
    Scenario(
        "write_mild",
        Job("storage_write", RANK, {"checkpoint_every": 35, "checkpoint_mib": 24}, {"write_mib_per_second": 40}),
    ),
    Scenario("network_severe", Job("network", REMOTE, faults={"megabits": 125})),
    Scenario("network_mild", Job("network", REMOTE | {"socket_timeout": 30}, faults={"megabits": 270})),
    Scenario("network_loss", Job("network", REMOTE, faults={"loss_per_thousand": 80})),
    Scenario(
        "network_slow_peer",
        Job("network", REMOTE | {"socket_timeout": 30}, {"server_think_ms": 200}, patterns=("remote_data",)),
    ),
    Scenario("lock_severe", Job("application", {"server": True, "helpers": True}, {"main_lock_ms": 120})),
    Scenario("sleep_mild", Job("application", then={"main_sleep_ms": 20})),
    Scenario("sleep_and_spin", Job("application", RANK, {"main_sleep_ms": 100})),
    # Two things at once.
    Scenario("lock_beside_disk_load", Job("application", then={"main_lock_ms": 120}, faults={"disk_neighbour": 0})),
    Scenario("read_limit_beside_hogs", Job("storage_read", COLD, faults={"read_mib_per_second": 30, "hogs": 4})),
    Scenario(
        "read_limit_with_spinner",
        Job("storage_read", DIRECT | RANK | {"spinner": True}, faults={"read_mib_per_second": 30}),
    ),
    Scenario(
        "read_limit_over_quota",
        Job("storage_read", COLD | {"decode_ms": 40}, faults={"read_mib_per_second": 30, "quota": 0.6}),
    ),
    Scenario(
        "quota_over_read_limit",
        Job("cpu_quota", COLD | {"decode_ms": 40}, faults={"read_mib_per_second": 60, "quota": 0.3}),
    ),
    Scenario(
        "quota_with_loss",
        Job("cpu_quota", REMOTE | {"decode_ms": 40, "fetch_kib": 512}, faults={"quota": 0.3, "loss_per_thousand": 5}),
    ),
    # Two jobs at once.
    Scenario("starved_beside_healthy", Job("storage_read", DIRECT, faults={"read_mib_per_second": 30}), Job("none")),
    Scenario(
        "two_causes",
        Job("cpu_loader", {"workers": 1, "spin": False}, {"decode_ms": 120}),
        Job("network", REMOTE | {"spin": False}, {"server_think_ms": 200}),
    ),
    # The exporter runs as nobody, and the job as root.
    Scenario("unprivileged_decode", Job("cpu_loader", {"workers": 1}, {"decode_ms": 120}), unprivileged=True),
    Scenario("unprivileged_quota", Job("cpu_quota", {"decode_ms": 40}, faults={"quota": 0.3}), unprivileged=True),
    Scenario("unprivileged_read", Job("storage_read", DIRECT, faults={"read_mib_per_second": 30}), unprivileged=True),
    Scenario(
        "unprivileged_write",
        Job("storage_write", then={"checkpoint_every": 10, "checkpoint_mib": 32}, faults={"write_mib_per_second": 40}),
        unprivileged=True,
    ),
)
MADE_UP = (
    Scenario(
        "made_up_thermal", Job("thermal", made_up={"sm_clock": 1100, "throttle_reasons": 0x20, "temperature": 88})
    ),
    Scenario("made_up_power", Job("power", made_up={"sm_clock": 1200, "power": 400_000, "power_limit": 400_000})),
    Scenario("made_up_memory_bound", Job("vram_bandwidth", made_up={"gpm_5": 8, "gpm_10": 88})),
    Scenario("made_up_small_kernels", Job("small_kernels", made_up={"gpm_2": 15, "gpm_5": 4, "gpm_10": 5})),
    Scenario("made_up_fp32", Job("no_tensor_cores", made_up={"gpm_5": 0, "gpm_12": 70})),
    Scenario("made_up_pcie", Job("pcie", {}, {"main_cpu_ms": 60}, made_up={"lanes": 4, "gpm_21": 7000})),
)
SCENARIOS = HEALTHY + FAULTED + MADE_UP
