"""Inference servers and dcgm-exporter, over real HTTP with made-up metrics."""

import contextlib
import itertools
import json
import math
import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gpuwhy.model.inference import Servers
from gpuwhy.sources.endpoints import dcgm, engines, fetch, samples
from gpuwhy.sources.host_reader import SourceError
from tests.nvml_double import A100, H100
from tests.sources.test_any_bytes import damage
from tests.support.endpoints import endpoint, sglang, steadily, tgi, triton, trtllm, vllm, whole
from tests.support.processes import eventually
from tests.support.stepped import SteppedHost, reader_of, scrape_of

TAIL = {"mean": 0.3, "p50": 0.1, "p95": 1.5, "p99": 2.3}
TOKENS = {"prompt": 5000, "generated": 900}


def over_ten_seconds(tree, cleanup, metrics):
    times = iter((100, 110))
    url = cleanup.enter_context(endpoint(lambda: [whole(metrics(next(times)))]))
    host = SteppedHost(tree.root, "inference", inference={"servers": {"chat": url}})
    host.read_at(0)
    return host.read_at(10)


@pytest.mark.parametrize(
    ("metrics", "tokens", "cache", "latency", "first_token"),
    [
        (vllm, TOKENS, 0.5, TAIL, TAIL),
        (sglang, TOKENS, 0.5, TAIL, TAIL),
        (tgi, TOKENS, None, TAIL, {}),
        (trtllm, TOKENS, 0.5, TAIL, TAIL),
        (triton, {}, 0.5, {"mean": 0.3}, TAIL),
    ],
)
def test_one_set_of_names(tree, cleanup, metrics, tokens, cache, latency, first_token):
    scrape = over_ten_seconds(tree, cleanup, metrics)
    assert scrape.get("inference_info", server="chat", engine=metrics.__name__) == scrape.get("inference_up") == 1
    assert (scrape.get("inference_requests_per_second"), scrape.get("inference_queued_requests")) == (10, 3)
    assert scrape.by("inference_tokens_per_second", "kind") == tokens
    assert scrape.get("inference_cache_usage_ratio") == cache
    assert scrape.by("inference_latency_seconds", "statistic") == approx(latency)
    assert scrape.by("inference_time_to_first_token_seconds", "statistic") == approx(first_token)
    assert scrape.get("inference_request_duration_seconds_bucket", le="+Inf") == 1100


def test_flops_are_per_gpu_and_a_counter_stuck_at_zero_is_unknown():
    assert engines.parse("s", sglang(1)).flops_per_gpu_total == 98.9e12
    assert engines.parse("s", vllm(1, flops=0)).flops_per_gpu_total is None


def of_triton(**models):
    """Each with its requests and their mean seconds."""
    return "".join(
        f'nv_inference_request_success{{model="{name}"}} {count}\n'
        f'nv_inference_pending_request_count{{model="{name}"}} 0\n'
        f'nv_inference_request_duration_us{{model="{name}"}} {count * seconds * 1e6}\n'
        for name, (count, seconds) in models.items()
    )


def test_tritons_own_times_and_queue_do_not_count_with_the_vllm_backend():
    text = of_triton(llama=(10, 0.00028))
    histograms = "".join(each for each in vllm(1).splitlines(True) if "_seconds" in each)
    server = engines.parse("s", text + histograms)
    assert (server.engine, server.queued_requests, server.request_duration_seconds.total) == ("triton", None, 3)
    assert server.first_token_seconds.count == 10
    without_them = engines.parse("s", text, runs_vllm=True)
    assert (without_them.queued_requests, without_them.request_duration_seconds) == (None, None)


@pytest.mark.parametrize("entry", ["ensemble", "tensorrt_llm_bls", "llama"])
def test_of_an_ensemble_only_the_entry_counts(entry):
    steps = {"preprocessing": (232, 0.002), "tensorrt_llm": (232, 1.58), "postprocessing": (11041, 0.001)}
    states = {"waiting": 5, "scheduled": 8, "max": 64}
    batcher = "".join(
        f'nv_trt_llm_request_metrics{{request_type="{name}"}} {count}\n' for name, count in states.items()
    )
    server = engines.parse("s", of_triton(**steps, **{entry: (232, 1.59)}, unused_ensemble=(0, 0)) + batcher)
    assert (server.requests_total, server.queued_requests, server.running_requests) == (232, 5, 8)
    assert server.request_duration_seconds.total == approx(232 * 1.59)


def test_a_model_beside_an_ensemble_is_taken_neither_for_a_step_nor_for_idle():
    assert engines.parse("s", of_triton(ensemble=(500, 1), resnet=(502, 0.9))).requests_total == 500
    server = engines.parse("s", of_triton(ensemble=(1, 1), resnet=(9000, 0.1)))
    assert (server.requests_total, server.request_duration_seconds, server.calls) == (None, None, 9001)


def test_the_queues_of_two_backends_add_up():
    text = (
        'nv_inference_pending_request_count{model="resnet"} 40\nnv_trt_llm_request_metrics{request_type="waiting"} 2\n'
    )
    assert engines.parse("s", text).queued_requests == 42


def test_a_total_beside_its_parts_counts_once():
    text = "".join(f'sglang:num_queue_reqs{{priority="{name}"}} {count}\n' for name, count in (("", 6), (0, 2), (1, 4)))
    assert engines.parse("s", text).queued_requests == 6


def test_a_percentile_lies_within_the_servers_own_bucket(tree, cleanup):
    def every_request_takes_13_seconds(at):
        bounds = (0.0001 * 1.5**power for power in range(1, 36))
        buckets = "".join(f'tgi_request_duration_bucket{{le="{each}"}} {at * (each >= 13)}\n' for each in bounds)
        return f"tgi_queue_size 0\n{buckets}tgi_request_duration_count {at}\ntgi_request_duration_sum {13 * at}\n"

    scrape = over_ten_seconds(tree, cleanup, every_request_takes_13_seconds)
    assert 13 < scrape.get("inference_latency_seconds", statistic="p99") <= 19.2


def test_a_restarted_server_gives_no_false_rate_or_tail(tree, cleanup):
    scrape = over_ten_seconds(tree, cleanup, lambda at: vllm(210 - at * 1.9))
    assert (scrape.get("inference_requests_per_second"), scrape.select("inference_latency_seconds")) == (0, [])


def trickle(head):
    def pieces():
        yield head
        for _ in range(100):
            time.sleep(0.2)
            yield b"a"

    return pieces


OK = b"HTTP/1.1 200 OK\r\n"
BAD_ANSWERS = {
    "slow head": (trickle(OK + b"X: "), "no whole answer within"),
    "slow body": (trickle(OK + b"\r\n"), "no whole answer within"),
    "huge": (lambda: itertools.chain([OK + b"\r\n"], itertools.repeat(bytes(2**20), 64)), "larger than 8 MiB"),
    "said to be huge": (lambda: [OK + b"Content-Length: 99999999999\r\n\r\n"], "larger than 8 MiB"),
    "cut off": (lambda: [whole(vllm(1))[:-200]], "cut off"),
    "not HTTP": (lambda: [b"\x00\xff\r\n"], "not HTTP"),
    "an error": (lambda: [b"HTTP/1.1 503 Busy\r\n\r\n"], "status 503"),
    "garbled": (lambda: [whole(vllm(1) + 'vllm:num_requests_waiting{a="b} x')], "garbled"),
    "too many series": (lambda: [whole("tgi_queue_size 1\n" * 6000)], "more than 5000"),
    "another program": (lambda: [whole("<html>")], "no metrics of vLLM"),
}


@pytest.mark.parametrize(("answer", "words"), BAD_ANSWERS.values(), ids=BAD_ANSWERS)
def test_a_bad_endpoint_costs_only_its_own_series(tree, cleanup, monkeypatch, answer, words):
    monkeypatch.setattr(fetch, "TIMEOUT_SECONDS", 2.5 if "within" not in words else 1.5)
    urls = {"bad": cleanup.enter_context(endpoint(answer)), "good": cleanup.enter_context(endpoint(steadily(tgi)))}
    host = SteppedHost(tree.root, "inference", inference={"servers": urls})
    scrape = host.read()
    assert scrape.by("inference_up", "server") == {"bad": 0, "good": 1}
    assert [each.name for each in scrape.samples if each.labels.get("server") == "bad"] == ["gpuwhy_inference_up"]
    assert [words in problem.detail for problem in host.reader.problems] == [True]


def test_a_redirect_and_a_proxy_are_not_followed(cleanup, monkeypatch):
    visits = []
    elsewhere = cleanup.enter_context(endpoint(lambda: visits.append(1) or [whole(vllm(1))]))
    monkeypatch.setenv("http_proxy", elsewhere)
    url = cleanup.enter_context(endpoint(lambda: [f"HTTP/1.1 307 Moved\r\nLocation: {elsewhere}\r\n\r\n".encode()]))
    with pytest.raises(SourceError, match="give the address that it redirects to"):
        fetch.fetch(url)
    assert visits == []


def dcgm_text(tensor=0.5, dram=0.2, sm=None):
    values = {"PIPE_TENSOR_ACTIVE": tensor, "DRAM_UTIL_RATIO": dram} | ({} if sm is None else {"SM_ACTIVE": sm})
    # Its index is not ours, and a shared GPU has a series for each pod.
    others = ('UUID="GPU-made-up-0",pod="a"', 'UUID="GPU-made-up-0",pod="b"', 'UUID="GPU-made-up-1"')
    lines = [f'DCGM_FI_PROF_{name}{{gpu="7",{each}}} {value}' for name, value in values.items() for each in others]
    return "\n".join((*lines, 'DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{UUID="GPU-made-up-2",GPU_I_ID="3"} 0.9\n'))


def test_dcgm_stands_in_where_there_is_no_gpm(stepped_gpus, cleanup):
    url = cleanup.enter_context(endpoint(lambda: [whole(dcgm_text())]))
    host = stepped_gpus(
        A100 | {"sm_clock": 1269}, H100, A100, sources=["dcgm"], config={"gpus": {"dcgm_exporter": url}}
    )[1]
    scrape = host.read(3, pause=0.15)
    assert scrape.by("gpu_mfu_ratio", "method", gpu=0) == {"dcgm": approx(0.45)}
    assert scrape.by("gpu_tensor_activity_ratio", "gpu") == approx({"0": 0.5, "1": 0.6})
    assert list(scrape.by("gpu_mfu_ratio", "method", gpu=1)) == ["tensor_activity"]


def test_dcgm_counters_that_read_zero_under_load_give_no_mfu(stepped_gpus, cleanup):
    url = cleanup.enter_context(endpoint(lambda: [whole(dcgm_text(0, 0))]))
    scrape = stepped_gpus(A100, sources=["dcgm"], config={"gpus": {"dcgm_exporter": url}})[1].read(2)
    assert scrape.select("gpu_mfu_ratio") == []


@given(data=st.data(), metrics=st.sampled_from([vllm, sglang, tgi, triton]))
def test_a_damaged_answer(data, metrics):
    text = damage(data, (metrics(110) + dcgm_text()).encode()).decode(errors="replace")
    with contextlib.suppress(SourceError):
        assert all(0 <= each <= 1 for gpu in dcgm.parse(reader_of(""), text).by_uuid.values() for each in gpu.values())
    with contextlib.suppress(SourceError):
        readings = [(at, Servers(servers=(engines.parse("s", each),))) for at, each in ((0, metrics(100)), (10, text))]
        for sample in scrape_of(readings).samples:
            assert 0 <= sample.value <= (1 if sample.name.endswith("_ratio") else math.inf), sample


def test_the_server_finds_its_gpu_and_the_verdict_follows_its_queue(make_gpus, serve, cleanup, tmp_path):
    state = {"metrics": lambda at: vllm(at, cache=0.98, preempted=2)}
    url = cleanup.enter_context(endpoint(steadily(lambda at: state["metrics"](at))))
    older = cleanup.enter_context(endpoint(lambda: [whole(dcgm_text(0.05, 0.85))]))
    (tmp_path / "gpuwhy.yml").write_text(f"gpus:\n  dcgm_exporter: {older}\ninference:\n  servers:\n    - {url}\n")
    # This process listens on the server's port.
    gpus = make_gpus(A100 | {"pids": 2**22, "utilization": 100}, H100 | {"pids": os.getpid(), "utilization": 100})
    exporter = serve(f"--config.file={tmp_path}/gpuwhy.yml", gpus=gpus)

    def causes():
        return [gpu["cause"] for gpu in json.loads(exporter.fetch("/api/v1/diagnosis")[2])["gpus"]]

    eventually(lambda: causes() == ["vram_bandwidth", "vram_capacity"])
    scrape = exporter.scrape_when(
        lambda scrape: scrape.get("gpu_mfu_ratio", gpu=1, method="reported") == approx(0.1, 0.1)
    )
    assert (
        scrape.by("gpu_role_info", "gpu", workload_role="inference")
        == scrape.by("inference_gpu_info", "gpu")
        == {"1": 1}
    )
    state["metrics"] = lambda at: vllm(1000, queued=0, running=0)
    gpus.set(1, utilization=0)
    eventually(lambda: causes()[1] == "no_work")


@pytest.mark.parametrize(
    ("text", "queued"),
    [
        (sglang(9) + 'sglang:num_decode_prealloc_queue_reqs{tp_rank="0"} 40\n', 43),
        (sglang(9) + 'sglang:num_decode_transfer_queue_reqs{tp_rank="0"} 40\n', 3),
        (vllm(9) + 'vllm:num_requests_waiting_by_reason{reason="capacity"} 0\n', 0),
    ],
)
def test_the_queue_is_that_for_the_servers_own_capacity(text, queued):
    assert engines.parse("chat", text).queued_requests == queued


def test_wanted_series_with_endless_labels_are_refused_before_they_are_parsed():
    labels = ",".join(f'label{each}="value"' for each in range(160))
    with pytest.raises(SourceError, match="overlong"):
        samples.parse(f"wanted{{{labels}}} 1\n" * 4000, ["wanted"])
