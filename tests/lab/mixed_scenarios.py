"""Jobs that mix loaders, helpers and decoys. The rules were written with these in view, so they are not held out."""

from tests.lab.scenario import Job, Scenario

THREADS = {"loader": "threads", "workers": 3}
INLINE = {"loader": "none", "decode_ms": 1}
RANK = {"helpers": True, "server": True}

HEALTHY = (
    # The workers wait on a slow peer most of the time, but four of them keep up.
    Scenario(
        "mixed_healthy_hides_a_slow_peer",
        Job("none", {"workers": 4, "server": True, "fetch_kib": 256}, {"server_think_ms": 120}),
    ),
    # 40 MiB/s of direct reads under a limit of 60, beside stale swap.
    Scenario(
        "mixed_healthy_under_a_read_limit",
        Job("none", THREADS | {"read": "direct", "read_kib": 2048}, {}, {"read_mib_per_second": 60, "stale_swap": 96}),
    ),
    # Confined to one core and given a quota, but it blocks for its GPU and needs a third of a core.
    Scenario(
        "mixed_healthy_in_a_small_container",
        Job("none", {"decode_ms": 14, "helpers": True, "spin": False}, faults={"one_core": True, "quota": 0.8}),
    ),
    # A polling thread fills one core, the main one blocks, and the remote file system is slow but fast enough.
    Scenario(
        "mixed_healthy_on_fuse_with_spinner",
        Job(
            "none",
            {"read": "fuse", "read_kib": 128, "spinner": True, "helpers": True, "spin": False},
            faults={"fuse_delay_ms": 15},
        ),
    ),
)
FAULTED = (
    # One loader thread cannot keep up, while the main thread spins on the other core.
    Scenario(
        "mixed_decode_in_one_thread_of_a_rank",
        Job("cpu_loader", RANK | {"loader": "threads", "workers": 1}, {"decode_ms": 75}),
    ),
    # Decoding takes 95 ms a batch, and the fetch before it a few more.
    Scenario(
        "mixed_decode_over_a_lossy_link",
        Job(
            "cpu_loader",
            {"workers": 1, "server": True, "fetch_kib": 256, "epoch_batches": 60},
            {"decode_ms": 95},
            {"loss_per_thousand": 2},
        ),
    ),
    # Each step adds 45 ms of host work and 8 ms of sleep to a job without a loader.
    Scenario(
        "mixed_main_over_a_short_sleep",
        Job("cpu_main", INLINE | {"helpers": True}, {"main_cpu_ms": 45, "main_sleep_ms": 8}),
    ),
    # A polling thread and the workers need 1.6 cores and are allowed 0.6.
    Scenario(
        "mixed_quota_shared_with_a_spinner",
        Job("cpu_quota", {"decode_ms": 30, "spinner": True, "helpers": True}, faults={"quota": 0.6}),
    ),
    # Loader threads that need 1.45 cores are pinned to one, while the other idles.
    Scenario(
        "mixed_affinity_of_threads",
        Job("cpu_affinity", THREADS | {"decode_ms": 30, "helpers": True}, {"decode_ms": 72}, {"one_core": True}),
    ),
    # Neighbours take the cores, and the job's quota is never reached.
    Scenario(
        "mixed_contention_under_a_loose_quota",
        Job("cpu_contention", THREADS | {"decode_ms": 45}, faults={"quota": 1.8, "shares": 256, "hogs": 6}),
    ),
    # About half of what the workers hold no longer fits in memory.
    Scenario(
        "mixed_swap_in_a_rank",
        Job(
            "swap",
            {"anonymous_mib": 192, "touch_pages": 2000, "helpers": True, "server": True},
            {"touch_pages": 9000},
            {"squeeze_memory": 390},
        ),
    ),
    # The data set fitted in the page cache, where the disk's speed did not matter, and no longer does.
    Scenario(
        "mixed_thrash_in_threads",
        Job(
            "memory_pressure",
            THREADS | {"read": "cached", "read_kib": 16384, "decode_ms": 4},
            faults={"squeeze_memory": 180, "read_mib_per_second": 120},
        ),
    ),
    # 320 small reads a second are needed and 200 allowed.
    Scenario(
        "mixed_small_files_under_an_iops_limit",
        Job("storage_read", RANK | {"read": "small_files", "read_kib": 64}, faults={"reads_per_second": 200}),
    ),
    # Loader threads wait on a remote file system, beside load on a local disk that they do not use.
    Scenario(
        "mixed_fuse_beside_disk_load",
        Job(
            "storage_read",
            THREADS | {"read": "fuse", "read_kib": 128, "helpers": True},
            faults={"fuse_delay_ms": 300, "disk_neighbour": 0},
        ),
    ),
    # A checkpoint stalls the job for 1.2 s in every 3.2 s, and its workers are busy in between.
    Scenario(
        "mixed_checkpoints_with_busy_readers",
        Job(
            "storage_write",
            {"read": "direct", "read_kib": 1024, "decode_ms": 45},
            {"checkpoint_every": 40, "checkpoint_mib": 36},
            {"write_mib_per_second": 30},
        ),
    ),
    # The main thread itself fetches from a slow peer, and spins while the GPU works.
    Scenario(
        "mixed_slow_peer_without_a_loader",
        Job("network", INLINE | RANK | {"fetch_kib": 64, "socket_timeout": 30}, {"server_think_ms": 40}),
    ),
    # The main thread waits on a lock, while the workers stream over a link with a little loss.
    Scenario(
        "mixed_lock_while_streaming",
        Job(
            "application",
            {"server": True, "fetch_kib": 512, "helpers": True, "spinner": True},
            {"main_lock_ms": 45},
            {"loss_per_thousand": 2},
        ),
    ),
    # One job has too narrow a link, and the other too small a quota.
    Scenario(
        "mixed_narrow_link_beside_a_quota",
        Job("network", THREADS | {"server": True, "fetch_kib": 1024}, faults={"megabits": 92}),
        Job("cpu_quota", {"decode_ms": 24, "epoch_batches": 80}, faults={"quota": 0.25}),
    ),
    # 30 ms of host work a step, with a polling thread on the other core.
    Scenario(
        "mixed_unprivileged_main_with_spinner",
        Job("cpu_main", {"decode_ms": 3, "spinner": True, "helpers": True}, {"main_cpu_ms": 30}),
        unprivileged=True,
    ),
    # Loader threads need 80 MiB/s and are allowed 44, while the main thread spins.
    Scenario(
        "mixed_unprivileged_reads_in_threads",
        Job("storage_read", THREADS | RANK | {"read": "cold"}, faults={"read_mib_per_second": 44}),
        unprivileged=True,
    ),
)
SCENARIOS = HEALTHY + FAULTED
