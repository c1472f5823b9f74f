"""/sys/class/infiniband, for InfiniBand, RoCE, iWARP and EFA ports."""
