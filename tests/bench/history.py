"""How long `gpuwhy job` and `gpuwhy jobs` take on a history of made-up jobs. `make bench-history` runs it."""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from gpuwhy.history.store import Store
from tests.history.accounts import made_up_account
from tests.support.processes import GPUWHY, Exporter

LIMIT_SECONDS, REPEATS, ARRAY_TASKS = 2, 3, 200
QUESTIONS = ("job 54321", "job 7", "jobs", "jobs --json", "jobs --user user7", "jobs --markdown")
QUESTIONS += (*(f"jobs --by {each}" for each in ("user", "group", "node", "fix")), "jobs --idle", "jobs --slower")


def fill(folder, count, tasks):
    """All lie within the week that `jobs` asks for by default. Each has four causes and a timeline of 30 periods."""
    chance, now, store = random.Random(0), time.time(), Store(folder)

    def job(number):
        name = f"7_{number}" if number < tasks else str(number)
        user = "user0" if number < tasks else f"user{chance.randrange(300)}"
        account = made_up_account(name, chance.uniform(0, 90), user, ended=now - 6 * 86400 * (1 - number / count))
        others = dict.fromkeys(chance.sample(("starting", "idle", "storage_read", "cpu_loader", "unknown"), 3), 5.0)
        names = {
            "name": f"model{chance.randrange(5)}",
            "group": user[:5],
            "counts": {"steps": chance.gauss(9, 0.2), "step_seconds": 1},
        }
        return replace(account, **names, lost_seconds=account.lost_seconds | others, findings=account.findings * 4)

    for first in range(0, count, 1000):
        store.save({str(each): job(each) for each in range(first, min(first + 1000, count))}, 0, 1e12)
    return store.path.stat().st_size


def seconds_for(*words):
    started = time.perf_counter()
    subprocess.run([*GPUWHY, *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--tasks", type=int, default=ARRAY_TASKS, help="of the array 7")
    count, tasks, slowest = parser.parse_args().jobs, parser.parse_args().tasks, 0
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        size = fill(Path(folder), count, tasks)
        print(f"{count:,} made-up jobs take {size / 2**20:.0f} MiB. Whole commands, in seconds:")
        with Exporter(Path(folder, "log"), f"--history.path={folder}") as exporter:
            exporter.scrape_when(lambda scrape: scrape.get("history_state", state="ok"))
            for source in (f"--history.path={folder}", f"--url={exporter.address}"):
                for question in QUESTIONS:
                    words = question.replace("54321", str(count // 2)).split()
                    times = [seconds_for(*words, source) for _ in range(REPEATS)]
                    # The report answers all of the questions at once.
                    slowest = max(slowest, *times * ("--markdown" not in words), 0)
                    flag, median = source.partition("=")[0], statistics.median(times)
                    print(f"{flag:15} {question:18} median {median:.2f}, most {max(times):.2f}")
        started = time.process_time()
        Store(Path(folder)).save({}, 0, 2**20 * 10)
        print(f"Trimming it to 10 MiB takes {time.process_time() - started:.1f} s of CPU time.")
    print(f"The slowest single answer took {slowest:.2f} s, and the limit is {LIMIT_SECONDS} s.")
    return int(slowest >= LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
