"""Words the fixes for evidence that names the very thing to change, such as a limit, a port or another rank."""

from gpuwhy.catalogue.advice import Advice
from gpuwhy.catalogue.rules import DUMP, STUCK_RANK
from gpuwhy.model import caveats

_WAITS_FOR = "it waits for GPU {gpu} of the same job"

SWAPS_AT_ITS_LIMIT = Advice(fix="raise the job's memory limit of {limit}")
AT_ITS_MEMORY_LIMIT = Advice(
    fix="raise the job's memory limit until its data stays cached; data that cannot fit needs faster storage"
)
CROWDED_DISK = Advice(fix="find the other load with `pidstat -d 5 1`, or use another device")
SLOW_FILE_SERVER = Advice("{title}, on a slow file server")
STUCK_MOUNT = Advice("{title}, on a file system that does not answer", "check its server and the path to it")
LOST_CALLS = Advice("{title}, on a file server that loses calls", "check the network path to the server, and its load")
IN_THE_MODEL = Advice(
    fix="no line of the job takes this time, so it goes into launching the model's operations: turn off any profiler,"
    f" hook or memory tracking, and use a larger batch or a compiler; {caveats.TRY_FIRST}"
)
FULL_LINK = Advice("network, a full link", "cache the data set on local NVMe, or use a faster link")
LOWERED_POWER_LIMIT = Advice(fix="if the lower limit is not intended, raise it with `{command}`")
SLOW_RANK = Advice(_WAITS_FOR, "fix GPU {gpu} first: {fix}")
LONE_RANK = Advice(
    _WAITS_FOR,
    "spread the work that GPU {gpu} does alone, such as evaluation or saving, over all ranks;"
    " no two may write the same file or count the same sample",
)
MISSING_RANK = Advice(fix=f"see what it is doing with {DUMP}", at_the_line=STUCK_RANK)
STOPPED_RANK = Advice(fix=f"{MISSING_RANK.fix}, or send it SIGCONT", at_the_line=f"{STUCK_RANK}, or send it SIGCONT")
NVLINKS = Advice(fix="see `nvidia-smi nvlink -i {gpu} -s` and `-e`, then drain the node and reset the GPU")
FABRIC = Advice(fix="read the fabric manager's log")
PORT_LOSS = Advice(fix="check the cable of {device} port {port}, and on RoCE the PFC and ECN settings")
PORT_PAUSED = Advice(fix="look for the congested link or the slow receiver behind the switch port of {interface}")
PORT_DOWN = Advice(fix="check the cable and switch port of {device}")
