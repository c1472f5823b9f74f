"""The sources' names, apart from their code so that `--help` stays quick."""

COLLECTORS = {
    "nvml": "NVIDIA GPUs",
    "jobs": "where the threads of a waiting GPU's job spend their time",
    "cpu": "CPU time, iowait and the busiest core",
    "cpufreq": "CPU governors",
    "loadavg": "load average",
    "pressure": "pressure stall information",
    "meminfo": "memory and swap use",
    "vmstat": "swap traffic, reclaim and OOM kills",
    "diskstats": "block device latency and throughput",
    "filesystem": "capacity and inodes",
    "netdev": "interface traffic and loss",
    "netclass": "link speed and MTU",
    "netstat": "TCP retransmissions",
    "rdma": "InfiniBand and RoCE ports",
}
