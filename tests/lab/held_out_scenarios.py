"""Written after the rules were settled, without sight of them."""

from tests.lab.scenario import Job, Scenario

RANK = {"helpers": True, "server": True}

HEALTHY = (
    # The host works for 34 ms between steps of 400 ms, which leaves the GPU 93% busy.
    Scenario(
        "held_out_healthy_long_steps_with_host_work",
        Job("none", {"step_ms": 400, "decode_ms": 120, "read": "cached", "helpers": True}, {"main_cpu_ms": 34}),
    ),
    # A 6 ms call to a tracker and a 6 ms sleep between steps of 120 ms leave the GPU 93% busy.
    Scenario(
        "held_out_healthy_logs_every_step",
        Job("none", RANK | {"step_ms": 120, "decode_ms": 25}, {"main_call_ms": 6, "main_sleep_ms": 6}),
    ),
    # Steps of 20 ms need 400 small reads a second and are allowed 900, so the GPU stays fed.
    Scenario(
        "held_out_healthy_short_steps_on_small_files",
        Job(
            "none",
            {"step_ms": 20, "decode_ms": 3, "read": "small_files", "read_kib": 32, "sleeping_threads": 100},
            faults={"reads_per_second": 900, "stale_swap": 48},
        ),
    ),
    # A synced checkpoint of 4 MiB every 2 s costs about 2%, and prefetching hides the cold reads.
    Scenario(
        "held_out_healthy_with_small_checkpoints",
        Job(
            "none",
            {"step_ms": 200, "loader": "threads", "decode_ms": 50, "read": "cold", "read_kib": 8192},
            {"checkpoint_every": 10, "checkpoint_mib": 4},
            {"write_mib_per_second": 100},
        ),
    ),
    # After its start-up, four workers get a batch every 85 ms from a slow store, and a step takes 250 ms.
    Scenario(
        "held_out_healthy_starts_and_streams",
        Job(
            "none",
            RANK
            | {"start_up_ms": 9000, "step_ms": 250, "workers": 4, "decode_ms": 40}
            | {"fetch_kib": 1024, "server_think_ms": 280, "socket_timeout": 60},
        ),
    ),
    # Decoder processes use under a core of the 1.7 allowed, and deliver twice as fast as the GPU needs.
    Scenario(
        "held_out_healthy_unprivileged_video",
        Job("none", {"step_ms": 150, "spin": False}, {"child_decode_ms": 110}, {"quota": 1.7}),
        unprivileged=True,
    ),
)
FAULTED = (
    # The only worker decodes for 520 ms after a quick read, and a step takes 300 ms (duty 57%).
    Scenario(
        "held_out_one_worker_for_large_volumes",
        Job(
            "cpu_loader",
            RANK | {"step_ms": 300, "workers": 1, "read": "direct", "read_kib": 8192},
            {"decode_ms": 520},
            {"stale_swap": 64},
            patterns=("few_workers",),
        ),
    ),
    # Augmentation needs three cores to feed steps of 25 ms, and the machine has two (duty 55%).
    Scenario(
        "held_out_unprivileged_augmentation_fills_the_cores",
        Job(
            "cpu_loader",
            {"step_ms": 25, "workers": 4, "decode_ms": 4, "read": "cached", "read_kib": 512},
            {"decode_ms": 72},
            patterns=("no_free_cores",),
        ),
        unprivileged=True,
    ),
    # Two loader threads each run a 400 ms decoder process for a batch that the GPU uses up in 120 ms (duty 55%).
    Scenario(
        "held_out_threads_start_video_decoders",
        Job(
            "cpu_loader",
            {"step_ms": 120, "loader": "threads", "spin": False, "server": True, "fetch_kib": 512},
            {"child_decode_ms": 400},
            patterns=("decoder_processes", "no_free_cores"),
        ),
    ),
    # The workers could keep up, but are replaced every four batches, and the GPU waits for the first (duty 62%).
    Scenario(
        "held_out_tiny_epochs",
        Job(
            "cpu_loader",
            {"step_ms": 110, "epoch_batches": 4, "spin": False},
            {"decode_ms": 200},
            patterns=("worker_restarts", "no_free_cores"),
        ),
    ),
    # The main thread computes for 17 ms between steps of 20 ms, beside load on a disk that it never uses (duty 60%).
    Scenario(
        "held_out_host_work_between_short_steps",
        Job(
            "cpu_main",
            {"step_ms": 20, "decode_ms": 2, "helpers": True, "client": True},
            {"main_cpu_ms": 17},
            {"disk_neighbour": 0},
            patterns=("host_compute", "launch_overhead"),
        ),
    ),
    # Without workers, the main thread decodes for 140 ms, which dwarfs its read and its tracker call (duty 57%).
    Scenario(
        "held_out_unprivileged_notebook_without_workers",
        Job(
            "cpu_main",
            {"step_ms": 200, "workers": 0, "decode_ms": 2, "read": "cold", "read_kib": 1024, "server": True},
            {"decode_ms": 140, "main_call_ms": 10},
            patterns=("loading_in_main", "host_compute"),
        ),
        unprivileged=True,
    ),
    # Four streaming workers need 0.85 cores, the spinning main thread more, and the quota is 0.6 (duty 55%).
    Scenario(
        "held_out_pod_with_a_small_cpu_limit",
        Job(
            "cpu_quota",
            RANK | {"step_ms": 150, "workers": 4, "decode_ms": 125, "fetch_kib": 1024, "server_think_ms": 15},
            faults={"quota": 0.6},
            patterns=(),
        ),
    ),
    # Two workers that need a core are pinned to the same one as a polling thread, while the other idles (duty 65%).
    Scenario(
        "held_out_pinned_beside_a_polling_thread",
        Job(
            "cpu_affinity",
            {"step_ms": 100, "decode_ms": 50, "spinner": True, "spin": False, "helpers": True},
            {"decode_ms": 100},
            {"one_core": True},
            patterns=(),
        ),
    ),
    # Neighbours leave under half a core to a job whose workers alone need three quarters of one (duty 45%).
    Scenario(
        "held_out_unprivileged_low_priority_on_a_busy_node",
        Job(
            "cpu_contention",
            {"step_ms": 200, "workers": 3, "decode_ms": 150, "read": "direct", "read_kib": 2048},
            faults={"shares": 280, "hogs": 5},
            patterns=(),
        ),
        unprivileged=True,
    ),
    # The main thread samples a replay buffer of 320 MiB, half of which is now in swap (duty about 50%).
    Scenario(
        "held_out_replay_buffer_in_swap",
        Job(
            "swap",
            {"step_ms": 120, "loader": "none", "decode_ms": 1, "anonymous_mib": 320, "touch_pages": 5000},
            faults={"memory_limit": 170},
            patterns=(),
        ),
    ),
    # The main thread's shards were all in the page cache, and a memory limit now evicts half of them (duty 45%).
    Scenario(
        "held_out_shards_evicted_without_a_loader",
        Job(
            "memory_pressure",
            {"step_ms": 80, "loader": "none", "decode_ms": 1, "read": "cached", "read_kib": 16384, "helpers": True},
            faults={"memory_limit": 150, "read_mib_per_second": 60},
            patterns=(),
        ),
    ),
    # The only worker waits 150 ms on a mounted bucket and decodes for 25 ms, and a step takes 90 ms (duty 51%).
    Scenario(
        "held_out_mounted_bucket_beside_a_hog",
        Job(
            "storage_read",
            RANK | {"step_ms": 90, "workers": 1, "decode_ms": 25, "read": "fuse", "read_kib": 128},
            faults={"fuse_delay_ms": 150, "hogs": 1},
            patterns=("remote_mount",),
        ),
    ),
    # Steps of 70 ms need 690 image files a second, and the volume allows 380 (duty 55%).
    Scenario(
        "held_out_unprivileged_image_folder_on_a_capped_volume",
        Job(
            "storage_read",
            {"step_ms": 70, "workers": 4, "decode_ms": 35, "read": "small_files", "read_kib": 192},
            faults={"reads_per_second": 380},
            patterns=("io_limit", "small_files"),
        ),
        unprivileged=True,
    ),
    # Every third step of 400 ms is followed by 0.9 s of checkpoint, while the loader streams in time (duty 57%).
    Scenario(
        "held_out_checkpoints_between_long_steps",
        Job(
            "storage_write",
            RANK | {"step_ms": 400, "loader": "threads", "decode_ms": 90, "fetch_kib": 2048, "server_think_ms": 60},
            {"checkpoint_every": 3, "checkpoint_mib": 45},
            {"write_mib_per_second": 50},
            patterns=("checkpoint", "io_limit"),
        ),
    ),
    # After its start-up, the job needs 210 Mbit/s of shards over a link of 110 (duty 52%).
    Scenario(
        "held_out_starts_into_a_narrow_link",
        Job(
            "network",
            RANK
            | {"start_up_ms": 8000, "step_ms": 160, "workers": 3, "decode_ms": 60}
            | {"fetch_kib": 4096, "socket_timeout": 60},
            faults={"megabits": 110},
            patterns=("remote_data",),
        ),
    ),
    # Each step of 35 ms waits 30 ms for a metrics service and computes for 4 ms, with batches ready (duty 54%).
    Scenario(
        "held_out_metrics_call_after_each_short_step",
        Job(
            "network",
            RANK | {"step_ms": 35, "decode_ms": 12, "read": "direct", "read_kib": 1024, "socket_timeout": 10},
            {"main_call_ms": 30, "main_cpu_ms": 4},
            patterns=("blocking_call",),
        ),
    ),
    # The loop sleeps for 190 ms and computes for 15 ms after each step, and its busy workers keep up (duty 60%).
    Scenario(
        "held_out_polling_sleep_with_busy_workers",
        Job(
            "application",
            {"step_ms": 300, "decode_ms": 210, "read": "mmap", "client": True},
            {"main_sleep_ms": 190, "main_cpu_ms": 15},
            patterns=("sleep",),
        ),
    ),
    # Each step of 30 ms waits 24 ms on a lock, while the loader threads read ahead well within their limit (duty 60%).
    Scenario(
        "held_out_lock_with_loader_threads_ahead",
        Job(
            "application",
            {"step_ms": 30, "loader": "threads", "decode_ms": 6, "read": "direct", "read_kib": 1024},
            {"main_lock_ms": 24},
            {"read_mib_per_second": 80, "stale_swap": 32},
            patterns=("lock",),
        ),
    ),
)
SCENARIOS = HEALTHY + FAULTED
