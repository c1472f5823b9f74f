"""gpuwhy for a window of 12 s under emulation.

There a look at a job's threads costs so much that the CPU budget leaves two or three in a window, which is too few for
a verdict. This gives as many as a real machine affords.
"""

import runpy

from gpuwhy.sampling import job_watcher

if __name__ == "__main__":
    job_watcher._LONGEST_REST = 12 / job_watcher._PASSES_PER_WINDOW
    runpy.run_module("gpuwhy", run_name="__main__")
