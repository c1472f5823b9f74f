"""The page, in headless Chromium."""

import json
import re
import shutil
import signal
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from gpuwhy.history.store import Store
from tests.history.accounts import made_up_account
from tests.nvml_double import H100
from tests.support.made_up_hardware import add_process
from tests.support.processes import eventually
from tests.support.tools import tool

QUIET = ("--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync")
expect.set_options(timeout=60_000)


@pytest.fixture
def visit(cleanup):
    browser = cleanup.enter_context(sync_playwright()).chromium.launch(
        executable_path=tool("chromium", "chromium-browser"), args=QUIET
    )
    cleanup.callback(browser.close)
    troubles = []

    def open_page(exporter, **options):
        page, home = browser.new_page(**options), f"http://{exporter.address}/"
        page.on("pageerror", troubles.append)
        page.on("request", lambda request: request.url.startswith(home) or troubles.append(request.url))
        page.goto(home)
        return page

    yield open_page
    assert troubles == []


def test_a_recent_job_opens_its_report(serve, visit, tmp_path):
    job_id = "ml/<b>llama #1?"
    Store(tmp_path).save({"1": made_up_account(job_id, text="<img src=x>", ended=time.time())}, 0, 1e9)
    page = visit(serve(f"--history.path={tmp_path}"), viewport={"width": 390, "height": 800})
    expect(page.locator("#jobs .job")).to_contain_text("lost 25% of 2 min of GPU time, mostly to: the main thread's")
    page.get_by_role("link", name=job_id).click()
    expect(page.locator("h1")).to_have_text(f"Job {job_id} of user1")
    expect(page.locator("article pre")).to_have_text("<img src=x>")
    expect(page.locator("svg rect")).to_have_count(60)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_demo_on_a_desk_and_on_a_phone(serve, visit):
    exporter = serve("--demo", "--window=30s")
    assert "made up" in exporter.scrape().select("replay_info")[0].labels["note"]
    page = visit(exporter, viewport={"width": 1400, "height": 900})
    expect(page.locator("#replayed")).to_contain_text("eight separate runs of real jobs on one real H200, shown as one")
    expect(page.locator("#gpus article")).to_have_count(8)
    stages = ["Storage", "Memory", "CPU", "Program", "PCIe", "GPU", "Network"]
    expect(page.locator("#stages h3")).to_have_text(stages)
    expect(page.locator(".stage", has_text="Program")).to_contain_text("Limits GPU 6")
    card = page.locator("#gpus article").nth(1)
    expect(card).to_contain_text("Do: raise the job's I/O limit")
    expect(card.locator(".place").first).to_contain_text(".py:62")
    expect(page.locator(".loss", has_text="held by an I/O limit")).to_contain_text("job 4712")
    expect(page.locator("#charts article", has_text="Utilization with")).to_contain_text("training utilization 80%")
    # GPU 5 copies, which counts as utilization but not as busy.
    both = ["#gpus article:nth-child(6) h3", "#charts .key > :nth-child(6)"]
    on_the_card, in_the_key = page.evaluate("all => all.map(it => document.querySelector(it).innerText)", both)
    assert on_the_card.split()[-1] == in_the_key.split()[-1]
    assert not re.search(r"loading_in_main|at least 100%", page.locator("#gpus").inner_text())
    assert page.locator("#charts svg").count() >= 6
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_role("link", name="4712").click()
    expect(page.locator("body")).to_contain_text("I/O limit")
    page.get_by_role("link", name="All jobs").click()
    page.get_by_role("link", name="4704").click()
    for words in ("All wait for rank 1, on node made-up-node-1", "whose readings are all made up"):
        expect(page.locator("body")).to_contain_text(words)

    phone = visit(exporter, viewport={"width": 360, "height": 740}, color_scheme="dark")
    expect(phone.locator("#charts svg").first).to_be_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    assert phone.locator("#gpus article").first.bounding_box()["y"] < 500
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") != light


class Scripted:
    """The demo's page, whose updates come from the test."""

    def __init__(self, page, overview):
        self.page, self.overview, self._updates = page, overview, 0
        page.route("**/overview.json", lambda route: route.fulfill(json=self.overview))
        self.update()

    def update(self):
        self._updates += 1
        self.overview["version"] = f"update {self._updates};"
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        expect(self.page.locator("#about")).to_contain_text(self.overview["version"])


@pytest.fixture
def scripted(serve, visit):
    exporter = serve("--demo", "--window=30s")
    overview = eventually(lambda: (found := json.loads(exporter.fetch("/page/overview.json")[2]))["gpus"] and found)
    page = visit(exporter, viewport={"width": 360, "height": 740}, permissions=["clipboard-read"])
    return Scripted(page, overview)


def test_an_update_keeps_the_selection_the_focus_and_the_place(scripted):
    page, gpus = scripted.page, scripted.overview["gpus"]
    gpus[5]["remarks"] = ["something else"]
    gpus[5]["findings"] = [gpus[5]["findings"][0] | {"steps": ["run `ss -tip` for 10 s, then `mtr peer`"]}]
    scripted.update()
    card = page.locator("#gpus article").nth(5)

    def change(step):
        """Cards above grow, and this one gets other figures and lines around its action."""
        for gpu in gpus[:6]:
            gpu["busy_ratio"], gpu["findings"][0]["evidence"] = step / 10, [f"line {each}" for each in range(step)]
        gpus[5]["findings"][0]["steps"] = [f"run `ss -tip` for {step} s, then `mtr peer`"]
        scripted.update()
        expect(card).to_contain_text(f"busy {step}0%")

    card.locator(".action code").first.select_text()
    change(7)
    assert page.evaluate("getSelection().toString()") == "ss -tip"

    card.get_by_role("button", name="Copy mtr peer").click()
    assert page.evaluate("navigator.clipboard.readText()") == "mtr peer"
    change(1)
    expect(card.get_by_role("button", name="Copy mtr peer")).to_be_focused()

    card.locator("summary").last.click()
    card.locator(".action").evaluate("line => scrollBy(0, line.getBoundingClientRect().top - innerHeight / 4 - 2)")
    top = card.locator(".action").bounding_box()["y"]
    for step in (9, 2):
        change(step)
        assert card.locator(".action").bounding_box()["y"] == pytest.approx(top, abs=1.5)
    expect(card.locator("details li").last).to_be_visible()
    expect(card.locator("summary").last).to_be_focused()


def test_a_selection_survives_a_new_order_and_a_long_chart_keeps_its_axis(scripted):
    page = scripted.page
    (finding,) = scripted.overview["gpus"][0]["findings"] = scripted.overview["gpus"][0]["findings"][:1]
    lines = [{"file": "a.py", "line": it, "function": "f", "source": f"line {it}", "share": 0.3} for it in (1, 2)]
    finding["code"] = lines
    scripted.update()
    page.locator(".place code").first.select_text()
    lines.reverse()
    scripted.overview["trend"]["ages"] = [899, 450, 0]
    for chart in scripted.overview["trend"]["charts"]:
        chart["lines"] = {"a": [0.1, None, 0.2]}
    scripted.update()
    expect(page.locator(".place code").first).to_have_text("line 2")
    assert page.evaluate("getSelection().toString()") == "line 1"
    expect(page.locator(".times").first.locator("span")).to_have_text(["15 min ago", "7.5 min ago", "now"])


def test_a_lost_gpu_stands_out_and_a_reload_keeps_the_place_and_the_folds(scripted):
    page, overview = scripted.page, scripted.overview
    overview["down"], overview["gpus"][5]["remarks"] = [7], ["something else"]
    scripted.update()
    expect(page.locator("#gpus article").first).to_have_class("down")
    fold = page.locator("#gpus article", has_text="GPU 5").locator("details").last
    fold.locator("summary").click()
    top = fold.bounding_box()["y"]
    for leave_and_return in (page.reload, lambda: (page.goto(f"{page.url}jobs"), page.go_back())):
        leave_and_return()
        expect(fold).to_have_attribute("open", "")
        eventually(lambda: abs(fold.bounding_box()["y"] - top) < 2)


def test_any_job_can_be_found_on_a_phone_and_no_page_is_a_dead_end(serve, visit, tmp_path):
    now = time.time()
    jobs = [made_up_account(str(it), lost=it, user=f"user{it % 5}", ended=now - 200 * it) for it in range(60)]
    Store(tmp_path).save({each.id: each for each in jobs}, 0, 1e9)
    page = visit(serve(f"--history.path={tmp_path}"), viewport={"width": 360, "height": 740})
    first = page.locator("td").first

    def follow(name, selector, text):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator(selector).first).to_contain_text(text)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    follow("Search all jobs", "td", "59")
    follow("Next", "td", "9")
    follow("Ended", "td", "0")
    page.get_by_role("searchbox").fill("USER3")
    page.get_by_role("button", name="Search").click()
    expect(first).to_have_text("3")
    expect(page.locator("tr")).to_have_count(13)
    follow("Users", "td", "user3")
    follow("Fixes", "h3", "up to 6 min 6 s")
    follow("Jobs", "td", "3")
    follow("58", "h1", "Job 58 of user3")
    for words in ("100%", "50%", "the main thread's CPU work 48%", time.strftime("%Z")):
        expect(page.locator("figure")).to_contain_text(words)
    kept, home = page.url, page.url.partition("jobs/")[0]
    Store(tmp_path).save({"again": made_up_account("58", user="user3", lost=1, ended=now)}, 0, 1e9)
    page.goto(kept)
    expect(page.locator("h1")).to_have_count(1)
    expect(page.locator("figure")).to_contain_text("48%")
    for path, heading in (("jobs/9999", "No job 9999"), ("jobs/7/", "Job 7 of"), ("jobs?order=no", "")):
        page.goto(home + path)
        expect(page.locator("body")).to_contain_text(heading)
        follow("All jobs", "h1", "Jobs")


def test_without_a_gpu_it_says_what_it_is_why_and_what_to_try(serve, visit):
    page = visit(serve())
    for words in ("says why each GPU of a server is waiting", "NVIDIA: ", "AMD: ", "gpuwhy serve --demo --web"):
        expect(page.locator("#gpus")).to_contain_text(words)
    expect(page.get_by_text("GPU time lost")).to_be_hidden()


def test_it_follows_the_gpu_keeps_names_as_text_and_says_when_it_is_stale(serve, visit, make_gpus, tree):
    markup = "<img src=x><b>"
    add_process(tree, 70)
    tree.write("rootfs/etc/passwd", f"{markup}:x:1000:1000::/:")
    tree.write("proc/stat", markup)
    shutil.copytree(tree.root / "sys/class/infiniband/mlx5_0", tree.root / f"sys/class/infiniband/{markup}")
    gpus = make_gpus(H100 | {"name": f"{markup}\x1b", "pids": 70, "utilization": 95})
    exporter = serve(*tree.flags, gpus=gpus)
    page = visit(exporter)
    expect(page.locator("#gpus")).to_contain_text(f"busy 95%{markup}\\x1b · {markup}")
    expect(page.locator("#charts")).to_contain_text(f"{markup}/1")
    expect(page.locator("#sources")).to_contain_text("cpu: failed")
    assert page.locator("img").count() == 0
    expect(page.locator("#replayed")).to_be_hidden()

    gpus.set(0, sm_clock=1100, throttle_reasons=0x20)
    expect(page.locator("#stages .limiting")).to_contain_text("GPULimits GPU 0")
    exporter.popen.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#stale")).to_contain_text("Stale. The exporter does not answer. This is from")
    finally:
        exporter.popen.send_signal(signal.SIGCONT)
    expect(page.locator("#stale")).to_be_hidden()


def test_a_stranger_sees_the_cause_and_its_fix_and_is_told_who_gets_the_rest(serve, visit, make_gpus, tree):
    add_process(tree, 70, "0::/system.slice/slurmstepd.scope/job_4770/step_0", uid=1000)
    hot = H100 | {"utilization": 100, "throttle_reasons": 0x40, "sm_clock": 600, "pids": 70}
    page = visit(serve(*tree.flags, gpus=make_gpus(hot)), extra_http_headers={"X-Forwarded-For": "192.0.2.1"})
    expect(page.locator("#gpus article")).to_contain_text("too hot")
    expect(page.locator("#gpus article .action")).to_contain_text("Do: ")
    expect(page.locator("#gpus article li")).to_have_count(0)
    expect(page.locator("#left-out")).to_contain_text("shown only to a job's owner")
    page.get_by_role("link", name="4770").click()
    expect(page.locator("h1")).to_have_text("Job 4770 of user1")
    expect(page.locator("body")).to_contain_text("run gpuwhy job ID")
