"""gpuwhy for a window of 12 s under emulation.

There a look at a job's threads costs so much that the CPU budget always stretches the rest to its longest. That leaves
12 looks in the default window, but only two or three in this one. So the rest shrinks as the window does.
"""

import runpy

from gpuwhy.sampling import job_watcher

if __name__ == "__main__":
    job_watcher._LONGEST_REST *= 12 / 60
    runpy.run_module("gpuwhy", run_name="__main__")
