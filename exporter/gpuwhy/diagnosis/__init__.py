"""Says why each GPU waits. The package is pure: it reads facts, and returns numbers rather than text.

Start with `procedure.py`. The modules use these terms:

- A GPU is *fed* if its busy share reaches the setting `gpu_waiting_utilization`. Otherwise it *waits*.
- The *gap* is the share of time in which the GPU runs no kernel.
- A job's *pipeline* has up to two *stages*: the main thread, which drives the GPU, and the workers that feed it.
- The *budget* splits the GPU's time into *parts*. A *holdup* is a part in which a stage keeps the GPU waiting.
- An *explainer* turns one part into a *finding*. A GPU's *verdict* lists its findings, the costliest first.
- A *rank* is one GPU of a job, and its *siblings* are the job's other GPUs.
- To *book* time is to add it for good to the lost seconds of a cause.
"""
