import itertools

from gpuwhy.cli.options import open_recording
from gpuwhy.recording import demo
from gpuwhy.recording.playback import Playback
from tests.support.replays import moments


def test_two_laps_tell_the_story_twice_without_a_seam():
    recording = open_recording(demo.FILE)
    playback, causes = Playback(recording, 30, demo.laps(recording)), []
    for moment in moments(map(playback.window_at, range(20, 480, 4))):
        tracked = moment.tracked
        causes.append([each.verdict.finding.cause for each in tracked])
    stories = [[cause for cause, _ in itertools.groupby(of_gpu)] for of_gpu in zip(*causes, strict=True)]
    episodes = [["none", cause] * 2 + ["none"] for cause in ("cpu_quota", "network", "thermal")]
    assert stories == [["none"], ["none"], ["storage_read"], ["storage_read"], *episodes, ["application"]]
    jobs = [[workload.hpc_job for workload in each.verdict.workloads] for each in tracked]
    assert jobs == [[f"47{number}"] for number in (11, 11, 12, 12, 13, 14, 15, 16)]
    assert 250 < tracked[2].ledger.by_cause["storage_read"] < 460
