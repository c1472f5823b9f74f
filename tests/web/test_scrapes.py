import asyncio

from prometheus_client.openmetrics.parser import text_string_to_metric_families as read_openmetrics

from gpuwhy.model.cpu import Governors
from gpuwhy.web import scrapes
from gpuwhy.web.exposition import Exposition, Format
from tests.support.processes import Scrape


def test_series_come_and_go_between_scrapes_and_their_names_stay_text():
    exposition, odd = Exposition(), 'a"%s\\ 1\n# b'
    for cores in ({"a": 1}, {odd: 2, "a": 3}, {"b": float("nan"), odd: 1e22}, {"\x1b": 4, "\\x1b": 5}, {}, {"a": True}):
        expected = {
            repr(name)[1:-1] if name == "\x1b" else name.replace("\n", "\\n"): each
            for name, each in reversed(cores.items())
            if each == each
        }
        text = exposition.encode([Governors(governor_cores=cores)], Format()).decode()
        assert Scrape(text).by("cpu_governor_cores", "governor") == expected
        text = exposition.encode([Governors(governor_cores=cores)], Format("application/openmetrics-text")).decode()
        families = [each for each in read_openmetrics(text) if each.name.startswith("gpuwhy")]
        assert {each.labels["governor"]: each.value for family in families for each in family.samples} == expected


def test_a_body_is_never_over_half_a_second_old_and_is_ready_for_an_expected_scrape(monkeypatch):
    class Clock:
        now = 1000.0

        def monotonic(self):
            return self.now

    clock, made_at = Clock(), []
    monkeypatch.setattr(scrapes, "time", clock)

    def records():
        made_at.append(clock.now)
        return []

    async def scrape_at(times):
        asyncio.get_running_loop().time = clock.monotonic
        source, waited = scrapes.Scrapes(records), []
        for tick in range(20 * 100):
            clock.now = 1000 + tick / 20
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if tick / 20 in times:
                before = len(made_at)
                source.answer("peer", Format())
                assert clock.now - made_at[-1] <= 0.5
                waited += [tick / 20] * (len(made_at) - before)
        return waited

    assert asyncio.run(scrape_at((0, 15, 30, 45, 52, 53, 54.5, 55.25, 57.5))) == [0, 15, 52, 53]
    assert made_at[-1] < 1062
