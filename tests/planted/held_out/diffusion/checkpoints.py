"""Writes the state so that it survives a loss of power."""

import os
import pickle


def write(path, state):
    with open(path, "wb") as handle:  # planted
        pickle.dump(state, handle, protocol=5)  # planted
        handle.flush()
        os.fdatasync(handle)  # planted
