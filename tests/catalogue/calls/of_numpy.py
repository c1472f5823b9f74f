import numpy as np

VALUES = np.random.default_rng(0).random((300, 1000))


def any_row():
    while True:
        np.exp(VALUES)
        yield


def to_list_row():
    while True:
        VALUES.tolist()
        yield


def files_row():
    np.save("a", VALUES)
    while True:
        np.load("a.npy", mmap_mode="r")
        yield


def save_row():
    while True:
        np.save("a", VALUES)
        yield


def save_compressed_row():
    while True:
        np.savez_compressed("a", VALUES)
        yield


def npz_row():
    np.savez_compressed("a", images=VALUES)
    archive = np.load("a.npz")
    while True:
        archive["images"][7]
        yield


def whole_file_row():
    np.save("a", np.tile(VALUES, 9))
    while True:
        np.load("a.npy")
        yield


def text_row():
    np.savetxt("a.txt", VALUES[:50])
    while True:
        np.loadtxt("a.txt")
        yield


def grow_row():
    while True:
        seen = VALUES
        seen = np.concatenate([seen, VALUES])
        yield


def append_row():
    while True:
        seen = VALUES
        seen = np.append(seen, VALUES)
        yield


def from_lists_row():
    lists = VALUES.tolist()
    while True:
        np.array(lists)
        yield


def choice_row():
    while True:
        np.random.choice(1_000_000, 32, replace=False)
        yield


def python_loop_row():
    while True:
        np.vectorize(abs)(VALUES)
        yield


def print_row():
    while True:
        str(VALUES[:9, :99])
        yield
