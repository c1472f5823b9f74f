import contextlib
import threading


@contextlib.contextmanager
def stepping(reporter, tokens=1000):
    """Twenty steps a second, in the background."""
    stop = threading.Event()

    def run():
        while not stop.wait(0.05):
            reporter.add_time("data_wait", 0.01)
            reporter.step(tokens=tokens, samples=4)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield reporter
    finally:
        stop.set()
        thread.join()
        reporter.close()
