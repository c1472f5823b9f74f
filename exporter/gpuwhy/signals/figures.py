"""Holds each number that decides something, with its reason and the run or case that needs it.

The numbers that an operator may want to change are in `settings/thresholds.py` instead. A run is a recording in the
tests, and a case is made up in `tests/diagnosis/`. A test reads the name at the end of each docstring, and checks that
the verdict on that run or case changes if the number is far off. `make figures` checks that no recording's cause
depends on the exact value of any number.
"""

# These words for a share mean the same wherever they are used.

NOTEWORTHY = 0.1
"""A smaller share is within the error of sampling, and is ignored. Needed by `compiles_in_the_loop`."""
ENOUGH_TO_BLAME = 0.45
"""A cause must take this share of the GPU's idle time: half, less what sampling misses.
Needed by `pinned_input_beside_a_busy_main_thread`."""
MAJORITY = 0.5
"""From this share on, a part outweighs the rest. Needed by `cifar/root`."""
MOST = 0.7
"""A part this large stands for the whole, as evidence must for high confidence. Needed by `thread_pools`."""
FULL = 0.85
"""A thread, a core or a link that is this busy counts as saturated. Needed by `workers_that_rest_half_the_time`."""
WORTH_NAMING = 0.05
"""A use of less of the GPU's time is no finding, unless the GPU hardly waits. Needed by `a_lesser_sleep`."""
LEAST_INFERRED = 0.25
"""Computing or a rest that no line shows is named from this share of the idle time on. Launching the kernels of a
starved job took up to 14% of it on an H200. Needed by `launches_beside_slow_reads`."""

# Time.

WARM_UP_SECONDS = 2.5
"""A shorter time holds too few samples to judge by. Needed by `lab/cpu_quota.quota_mild`."""
LONGEST_SETTLING_SECONDS = 8.0
"""A new verdict must prevail for a third of the window before it is shown, but for no longer than this.
Needed by `changes_within_a_long_window`."""
RECOVERED_AFTER_SECONDS = 9.5
"""Earlier trouble is over once a job has worked well for 10 s, less the jitter of readings. Needed by `recovers`."""
DIP_OF_A_FED_GPU = 0.1
"""One reading of a GPU that works well may be this far below `gpu_waiting_utilization`.
Needed by `recovers_with_dips`."""
NEAR_THE_GATE = 0.03
"""Host work is no cause within this distance below `gpu_waiting_utilization`. A healthy Hugging Face Trainer is 92%
busy, and its logging takes it this far below that threshold. Needed by `host_work_near_the_gate`."""
LIMIT_JUST_RAISED_SECONDS = 30
"""A cgroup limit is still blamed for this long after it is raised, since the waits that it caused stay in the default
window for as long. Needed by `a_quota_that_was_just_raised`."""
QUIET_SECONDS = 5
"""A GPU that spins for less time than this may just be in one slow collective. Needed by `spins_for_a_moment`."""

# Start-up.

STARTED_WELL_SECONDS = 5
"""Working well for this long ends a start-up, since tuning kernels keeps a GPU busy for less at a stretch.
Needed by `tunes_and_then_compiles`."""
LONGEST_PROOF_SECONDS = 15
"""Kernels count as training steps once they have kept coming for half the window, or for this long if that is less.
Needed by `tunes_within_a_long_window`."""
VRAM_STEP = 0.1
"""A change of VRAM use by more than this share is more than a small buffer. Needed by `loads_its_last_weights`."""
YOUNG_SECONDS = 120
"""A process that is already there and idle when gpuwhy first looks may be starting only if it is younger than this.
Needed by `young_when_the_exporter_starts`."""
LONGEST_START_SECONDS = 600
"""After this long a job no longer counts as starting, so that whatever holds it up is named as the cause.
Needed by `never_gets_going`."""

# The GPU's counters.

SURELY_COMPUTING = 0.2
"""From this busy share on, SMs without any activity mean that the counters are broken. Needed by `dead_counters`."""
SURELY_MOVING_DATA = 0.02
"""From this memory activity in the driver on, a VRAM counter of 0 in dcgm-exporter means that its counters are broken.
Needed by `dead_dcgm_counters`."""
NO_MATH = 1e-4
"""Math units with less activity are unused. Those of an H200 then read about 1e-6, and far more under tiny kernels.
Needed by `tiny_kernels_in_the_cache`."""
NEARLY_ZERO = 0.002
"""A kernel that only polls keeps VRAM less busy than this. Needed by `tiny_kernels_without_math`."""
GAPLESS = 0.995
"""A spinning kernel keeps a GPU at least this busy, while real work leaves gaps. Needed by `a_light_evaluation`."""
SPINNING_POWER = 0.3
"""A GPU that draws a smaller share of its power limit may only copy or spin. An H200 that only copies draws 19%, and
one that spins little more. Needed by `only_copies_before_hopper`."""
RESTING_POWER = 0.5
"""A GPU that draws a larger share of its power limit does work, even if its VRAM is idle.
Needed by `computes_within_its_caches`."""
SMS_OF_A_FULL_GPU = 0.9
"""Real models keep this share of an H200's SMs active while they run. Needed by `pageable-copies/root`."""
BUSY_UNDER_LAUNCHES = 0.08
"""Launch overhead is named only from this busy share on. Tiny kernels that are launched back to back keep an H200
11-13% busy. Needed by `generate/root`."""
TENSOR_BESIDE_FP32 = 0.2
"""A model counts as FP32 if its tensor activity is below this share of its FP32 activity. Such a model still touches
the tensor cores, at a twentieth. Needed by `mixed_precision_with_fp32_parts`."""
UNFUSED = 0.35
"""Kernels count as unfused if tensor math is a smaller share of the SMs' time. It is 18% in an eager GPT-2, and 51% in
a Llama. Needed by `gpt2/root`."""

# Ranks.

TRACE_OF_A_WAIT = 5
"""A rank's GPU may show this many times `NO_MATH` and `NEARLY_ZERO`, and still only wait. What NCCL's kernel shows has
not been recorded. Needed by `waits_with_a_trace_of_work`."""
SLOWED = 0.15
"""A smaller fall in a rank's work is within the changes from one batch to the next. Needed by `slows_by_a_third`."""
STIRRING = 0.02
"""A rank with a thread that computes for this share makes progress, as in a download. Needed by `downloads_alone`."""
LEAVES_A_COLLECTIVE_SECONDS = 60
"""The others begin to wait within this time of a rank's death. Needed by `a_rank_died_before_a_long_step`."""

# Clocks.

NEAR_THE_POWER_LIMIT = 0.8
"""A draw of this share of the power limit counts as being at the limit, since the draw dips between steps.
Needed by `light_server_under_a_lowered_limit`."""
FAR_BELOW_ITS_CLOCK = 0.3
"""An unexplained loss of clock is a cause from this share on. Many cards stay 20% below the highest clock that their
driver names. Needed by `never_at_its_highest_clock`."""

# Copies and links.

COPIES_MATTER = 0.03
"""Copies that take less of the time are within the noise of the busy share. Needed by `pageable-copies/root`."""
PAGEABLE_BYTES_PER_SECOND = 5e9
"""An unpinned copy to an H200 ran at this speed. Needed by `pageable-copies/root`."""
LINK_UNDER_LOAD = 0.5
"""A PCIe link is judged only from this utilization on, since it may slow down on purpose while its GPU is less busy.
Needed by `narrow_link_at_rest`."""
LINK_IN_USE = 1e6
"""With fewer bytes a second, a link carries heartbeats and no collective. Needed by `an_nvlink_that_is_hardly_used`."""

# Threads.

LEAST_IDLE = 0.05
"""What threads do beside a GPU that idles less than this hardly counts. Needed by `sleeps_while_it_is_fed`."""
SAMPLING_ERROR = 0.08
"""Two sampled shares may differ by this much and still be the same. Needed by `a_tracker_in_the_loop`."""
LASTING = 0.3
"""Threads that work for less of the window are no stage of a pipeline. Needed by `a_brief_helper_beside_a_lock`."""
HEARTBEAT = 0.004
"""A thread that computes for a smaller share of its time moves little or no data, like one that sends heartbeats.
Needed by `a_heartbeat_beside_a_lock`."""
BYTES_OF_A_FETCH = 4096
"""Threads fetch data only if this many bytes arrive for each of their wake-ups. A heartbeat fits in one packet, and a
sample of data takes several. Needed by `two_heartbeats_beside_a_lock`."""
WAKES_FOR_A_BATCH = 4
"""A main thread wakes at most this many times as often as the threads that fetch its data. It sleeps only a few times
for each batch: for its data, its GPU and its locks. Needed by `two_heartbeats_on_a_busy_host`."""
SPINNER_EVENTS = 1
"""A thread that only polls has fewer sleeps, page faults and reads in a second than this.
Needed by `a_polling_thread_beside_a_lock`."""
TAKES_A_TURN = 0.03
"""A thread that runs for a smaller share of its time is not one of those that take turns on a core.
Needed by `many_threads_on_the_global_lock`."""
A_FREE_CORE = 0.5
"""This many idle cores are enough for one more worker to help. Needed by `lab/cpu_affinity.affinity_severe`."""
THROTTLED_PERIODS = 0.25
"""A CPU quota that is reached in a smaller share of its periods only trims bursts.
Needed by `a_quota_that_is_rarely_reached`."""
THREADS_OF_A_POOL = 1.5
"""Workers with this many busy threads each run thread pools. A worker has one busy thread without a pool, and at least
two with one. Needed by `thread_pools`."""
GENERATIONS_OF_WORKERS = 3
"""With this many processes for each worker, the workers were replaced twice in one window, which counts as often.
Needed by `workers_replaced_once`."""
BRIEF_WORKER_SECONDS = 3
"""A worker that lives for less is replaced so often that its start counts. Needed by `has_short_epochs`."""
LOADER_READS = 20
"""A thread with fewer reads in a second is logging or polling, and not loading data. Needed by `logs_a_little`."""
NEW_MEMORY_FAULTS = 500
"""A thread with this many minor page faults a second touches new memory. Loops that only launch kernels have under 20,
and loaders thousands. Needed by `preprocesses_beside_tiny_kernels`."""

# Stacks.

ENOUGH_SAMPLES = 200
"""An interval borrows from at most this many samples, which give a share to within 7 points, so that older ones fade.
Needed by `a_collection_seen_minutes_ago`."""
OWN_SAMPLES = 8
"""An interval with fewer samples borrows the rest. Needed by `a_few_samples_beside_many_older_ones`."""
ABOUT_AS_IDLE = 0.25
"""Samples describe another interval if the GPU's idle shares differ by no more than this, nor by half.
Needed by `a_collection_from_when_it_waited_more`."""
SAMPLED_WITHIN_SECONDS = 8
"""Time stays unbooked for up to this long, until the burst that covers it has ended. Needed by `stalls_in_two_ways`."""
WATCHED_FOR_SECONDS = 600
"""A job is sampled for this long after its GPU last waited, to catch its next stall.
Needed by `stalled_minutes_ago`."""

# Memory, files and the network.

MAJOR_FAULTS = 20
"""Fewer major faults in a second cost too little time to matter. Needed by `a_few_pages_in_swap`."""
LARGEST_BATCH_BYTES = 2**30
"""A /dev/shm with more room than this can take any usual batch. Needed by `a_large_shm_half_in_use`."""
BACKGROUND_IO = 2**20
"""Logs and the like make up this many bytes a second on any host. Needed by `unseen_writes`."""
SAVED_BYTES_PER_SECOND = 5e8
"""torch.save wrote into the page cache at this speed. Needed by `saves_beside_host_work`."""
NEAR_AN_IO_LIMIT = 0.6
"""A job at this share of its I/O limit has reached it. The kernel lets I/O through in slices, so the mean stays below
the limit. Needed by `far_below_its_io_limit`."""
QUEUE_FOR_EACH_THREAD = 8
"""Read-ahead keeps fewer requests in flight for each thread, so a longer queue on a disk is someone else's.
Needed by `a_crowded_disk`."""
MANY_READS = 500
"""From this many reads a second, their number matters more than their size. Needed by `a_few_small_reads`."""
SMALL_READ_BYTES = 64 * 1024
"""A smaller read costs more in latency than in bandwidth. Needed by `small_files`."""
REPEATED_CALLS = 1
"""This many repeated NFS calls a second matter, since each has first waited for about a second.
Needed by `a_server_that_rarely_loses_a_call`."""
DATA_BYTES_PER_SECOND = 2e6
"""A loop that receives less waits for answers rather than for bulk data. Needed by `gpt2-tracker/root`."""
LOSSY = 0.01
"""From this share of lost segments on, TCP is slow even within one data centre. Needed by `a_path_that_reorders`."""
LOSSY_FABRIC = 0.0001
"""RDMA resends about 100 packets for each that is lost, so less loss costs under 1%. Needed by `a_sound_fabric`."""
STEADY_LOSS = 1
"""Fewer RDMA losses a second are strays, whatever their share of a light traffic. Needed by `a_stray_loss`."""
OUT_OF_ORDER_FROM_LOSS = 0.08
"""From this share on, segments out of order mean packet loss. A loss of 1% puts about 10% of them out of order, and a
path without loss up to 4%. Needed by `a_lossy_path`."""
