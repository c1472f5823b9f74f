"""Each number that decides something, with its reason."""

# Fewer readings than this are mostly noise.
WARM_UP_SECONDS = 2.5
# This close to the gate, a job's own variation can cross it.
NEAR_THE_GATE = 0.03
# A new cause must show within seconds of filling the window.
LONGEST_SETTLING_SECONDS = 8.0
# The waits under an old limit stay in the default window for this long.
LIMIT_JUST_RAISED_SECONDS = 30
# Intervals in which the GPU was fully busy still count a little.
LEAST_WEIGHT = 0.05
# A smaller share is within what sampling gets wrong.
NOTEWORTHY = 0.1
# From this share on, a part outweighs the rest.
MAJORITY = 0.5
# Two shares within this ratio are of one size.
MOST = 0.7
# A core or a thread this busy has no room to speak of.
FULL = 0.85
# A cause must take about half of the GPU's idle time.
ENOUGH_TO_BLAME = 0.45
# Two sampled shares may differ by this much and still be the same.
SAMPLING_ERROR = 0.08
# A thread that waits on a socket and computes less than this moves no training data.
HEARTBEAT = 0.004
# Threads that exist for less of the window are no stage of the pipeline.
LASTING = 0.3
# A polling thread has fewer sleeps, page faults and reads than this, in a second.
SPINNER_EVENTS = 1
# A thread that runs less is no member of a pool.
TAKES_A_TURN = 0.03
# Workers that were replaced twice in a window are replaced often.
GENERATIONS_OF_WORKERS = 3
# Fewer major faults in a second cost too little time to matter.
MAJOR_FAULTS = 20
# Any host writes this many bytes a second.
BACKGROUND_IO = 2**20
# The kernel lets I/O through in slices, so a mean stays below its limit.
NEAR_AN_IO_LIMIT = 0.6
# Read-ahead keeps fewer requests in flight, so a longer queue is someone else's.
QUEUE_FOR_EACH_THREAD = 8
# From this many reads a second, their number matters more than their size.
MANY_READS = 500
# Below this size, a read costs more in latency than in bandwidth.
SMALL_READ_BYTES = 64 * 1024
# Each NFS call that is sent again has first waited for a timeout.
REPEATED_CALLS = 1
# From this loss on, TCP is slow even within one data centre.
LOSSY = 0.01
# From this many bytes a second, a link carries a job's collectives.
LINK_IN_USE = 1e6
# A PCIe link slows down on purpose while its GPU is less busy.
LINK_UNDER_LOAD = 0.5
# From this busy share on, SMs without any activity mean that the counters are broken.
SURELY_COMPUTING = 0.2
# The same for VRAM, where only its counter is at hand.
SURELY_MOVING_DATA = 0.02
# A kernel that only polls keeps the math units and VRAM below this.
NEARLY_ZERO = 0.002
# A GPU that only spins in a collective draws little more than one that idles.
SPINNING_POWER = 0.3
# A kernel that spins leaves no gaps, and real work does.
GAPLESS = 0.995
# A quota that is reached in fewer periods only trims bursts.
THROTTLED_PERIODS = 0.25
# Many cards never come within 20% of the highest clock that their driver names.
FAR_BELOW_ITS_CLOCK = 0.3
# The draw of a GPU that its limit holds down dips between steps.
NEAR_THE_POWER_LIMIT = 0.8
# A real FP32 model still touches the tensor cores.
TENSOR_BESIDE_FP32 = 0.2
# Below this share of the SMs' time, tensor math is the lesser part.
UNFUSED = 0.35
# Kernels that fill an H200 keep this share of its SMs active.
SMS_OF_A_FULL_GPU = 0.9
# Copies that take less of the link's time are within the noise of the busy share.
COPIES_MATTER = 0.03
# An unpinned copy to an H200 ran at this speed.
PAGEABLE_BYTES_PER_SECOND = 5e9
# torch.save wrote into the page cache at this speed.
SAVED_BYTES_PER_SECOND = 5e8
# Fewer reads in a second are logging or polling.
LOADER_READS = 20
# A loop that only launches kernels has far fewer page faults in a second.
NEW_MEMORY_FAULTS = 500
# Even the smallest kernels keep a GPU this busy when they are launched back to back.
BUSY_UNDER_LAUNCHES = 0.05
# A worker without a pool has one busy thread.
THREADS_OF_A_POOL = 1.5
# Less than this is no training data.
DATA_BYTES_PER_SECOND = 2e6
# x
LONGEST_PROOF_SECONDS = 15
# x
STARTED_WELL_SECONDS = 5
# x
RECOVERED_AFTER_SECONDS = 9.5
# x
YOUNG_SECONDS = 120
# x
LONGEST_START_SECONDS = 600
# x
QUIET_SECONDS = 5
