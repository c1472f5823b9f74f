"""Each number that decides something, with its reason."""

# Fewer readings than this are mostly noise.
WARM_UP_SECONDS = 2.5
# This close to the gate, a job's own variation can cross it.
NEAR_THE_GATE = 0.02
# A new cause must show within seconds of filling the window.
LONGEST_SETTLING_SECONDS = 8.0
# The waits under an old limit stay in the default window for this long.
LIMIT_JUST_RAISED_SECONDS = 30
# Intervals in which the GPU was fully busy still count a little.
LEAST_WEIGHT = 0.05
# A smaller share is within what sampling gets wrong.
NOTEWORTHY = 0.1
# From this share on, something is no passing spike.
A_QUARTER = 0.25
# From this share on, a part outweighs the rest.
HALF = 0.5
# Two shares within this ratio are of one size.
ALIKE = 0.7
# What is left above this share is overhead.
NEARLY_ALL = 0.8
# A core or a thread this busy has no room to speak of.
FULL = 0.85
# A thread this busy only pauses for the kernel.
NEVER_RESTS = 0.9
# Workers that limit a pipeline hardly ever rest.
SATURATED = 0.75
# Less of the workers' time cannot be what limits them.
LEAST_OF_WORKERS = 0.12
# A cause must take about half of the GPU's idle time.
ENOUGH_TO_BLAME = 0.45
# Two sampled shares may differ by this much and still be the same.
SAMPLING_ERROR = 0.08
# A thread that waits on a socket and computes less than this moves no training data.
HEARTBEAT = 0.004
# Threads that exist for less of the window are no stage of the pipeline.
LASTING = 0.3
# The thread that drives the GPU is awake for most of the window.
MOSTLY_THERE = 0.5
# A first thread that does less than this only waits for another one to end.
ONLY_JOINS = 0.001
# A polling thread sleeps less often than this, in a second.
SPINNER_SLEEPS = 0.5
# A polling thread has fewer page faults and reads than this, in a second.
SPINNER_EVENTS = 2
# A thread that runs less is no member of a pool.
TAKES_A_TURN = 0.03
# A pool under a global lock gets most of the one core.
POOL_RUNS = 0.6
# Threads under a global lock add up to one core within this.
ONE_CORE_TOLERANCE = 0.15
# Workers that were replaced twice in a window are replaced often.
GENERATIONS_OF_WORKERS = 3
# This much of a core is enough for one more worker.
A_FREE_CORE = 0.7
# Cores that are less busy cannot keep a thread waiting.
CORES_HAVE_ROOM = 0.6
# Fewer major faults in a second cost too little time to matter.
MAJOR_FAULTS = 20
# A cgroup that streams files stalls on memory for less than this.
MEMORY_PRESSURE = 0.15
# Fewer pages than this are read again in a second by any job.
REFAULTS = 100
# Any host writes this many bytes a second.
BACKGROUND_WRITES = 2**20
# The kernel lets I/O through in slices, so a mean stays below its limit.
NEAR_AN_IO_LIMIT = 0.6
# Read-ahead keeps fewer requests in flight, so a longer queue is someone else's.
QUEUE_FOR_EACH_THREAD = 8
# From this many reads a second, their number matters more than their size.
MANY_READS = 500
# Below this size, a read costs more in latency than in bandwidth.
SMALL_READ_BYTES = 64 * 1024
# Storage with fewer operations in flight keeps no thread waiting.
IN_FLIGHT = 0.05
# A dead server lets nothing through.
ALWAYS_BLOCKED = 0.95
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
# Tensor cores below this do none of the math.
TENSOR_CORES_UNUSED = 0.01
# A GPU that only spins in a collective draws little more than one that idles.
SPINNING_POWER = 0.3
# A rank that blocks in a collective does so for most of its GPU's idle time.
BLOCKS_ON_RANKS = 0.6
# A kernel that spins leaves no gaps, and real work does.
GAPLESS = 0.995
