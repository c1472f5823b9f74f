"""NVIDIA GPUs through pynvml. Only the NVML child process imports this package."""
