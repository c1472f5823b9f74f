"""Builds the Prometheus templates with which an alert describes the jobs that it concerns.

The templates query their facts at each evaluation, since a label that changes would make the alert a new one. The
syntax is described in https://prometheus.io/docs/prometheus/latest/configuration/template_reference/.
"""

from collections.abc import Mapping

from gpuwhy.generate.alerts import ranks
from gpuwhy.generate.alerts.losses import BY_FINDING, IS_A_BOTTLENECK, TEXTS, Losses
from gpuwhy.model.pattern import Pattern
from gpuwhy.model.speedup import as_promql
from gpuwhy.report.catalogue import FINDINGS
from gpuwhy.settings.config import DEFAULT_PORT, Config
from gpuwhy.settings.quantities import format_duration

_MOST_NAMED = 5
_HOURS = '{{ printf "%.2f" .Value }} GPU-hours'
_JOB = '{{ or .Labels.workload "A job" }}{{ with .Labels.user }} of {{ . }}{{ end }}'
JOB_NAME = _JOB.replace(".Labels", "$labels")
RANK = (
    "{{ with .Labels.rank }}rank {{ . }}{{ else }}the rank{{ end }}, on node {{ .Labels.instance }},"
    " GPU {{ .Labels.gpu }}"
)
_ON_ITS_NODE = '{{ with $labels.instance }}{{ $of = printf "%s, instance=%q" $of . }}{{ end }}'
# These set `$of` to the matchers for the alert's job, or for its resource. An alert that spans nodes has no `instance`.
# They need `or`, since under vmalert a missing label is not an empty string.
_OF_THE_JOB = '{{ $of := printf "job=%q, workload=%q" $labels.job (or $labels.workload "") }}'
_OF_THE_RESOURCE = f'{{{{ $of := printf "job=%q, resource=%q" $labels.job (or $labels.resource "") }}}}{_ON_ITS_NODE}'
_NOT_A_WAIT = 'cause!="straggler"'


def _each(query: str, body: str, otherwise: str = "") -> str:
    """Returns a template that repeats `body` for each result. `OF` in the query stands for the matchers in `$of`."""
    results = f"printf `{query.replace('OF', '%[1]s')}` $of | query"
    place = "$place, $_ := " * ("$place" in body)
    return f"{{{{ range {place}{results} }}}}{body}{otherwise and '{{ else }}'}{otherwise}{{{{ end }}}}"


def _listed(query: str, item: str, separator: str = ", ") -> str:
    """Returns a template that lists the few results with the highest values, and says how many more there are."""
    first = _each(f"sort_desc(topk({_MOST_NAMED}, {query}))", f"{{{{ if $place }}}}{separator}{{{{ end }}}}{item}")
    return first + _each(f"count({query}) - {_MOST_NAMED} > 0", " and {{ .Value }} more")


def for_the_finding(texts: Mapping[str, str], otherwise: str = "") -> str:
    """Returns a template that picks the text for a series' pattern, or for its cause if it has no pattern."""
    branches = "else ".join(f'if eq $finding "{name}" }}}}{text}\n{{{{- ' for name, text in texts.items())
    return f"{{{{ $finding := or .Labels.pattern .Labels.cause }}}}{{{{ {branches}else }}}}{otherwise}{{{{ end }}}}"


def _words(config: Config, finding: str, label: str) -> str:
    """Renders the `title` or the `fix` that the exporters publish for a finding, which is a template expression."""
    lately = Losses(config).span(2 * config.alerts.cause_hold)
    query = f"topk(1, last_over_time({TEXTS}{{job=%q, finding=%q}}[{lately}]))"
    return f"{{{{ range printf `{query}` $labels.job {finding} | query }}}}{{{{ .Labels.{label} }}}}{{{{ end }}}}"


def fix_for(config: Config, finding: str) -> str:
    return _words(config, finding, "fix")


class _LossMessage:
    """Builds the parts of an alert's text that describe its findings: the loss, the bottleneck and the fix."""

    def __init__(self, config: Config, setup: str, matchers: str) -> None:
        """Takes the template `setup`, which defines `$of` and so must precede the other parts in an annotation."""
        self.setup, self._config, self._losses = setup, config, Losses(config)
        self._series = f"{BY_FINDING}{{OF, {matchers}}}"
        self._recent = self._losses.share(self._series, 2 * config.alerts.cause_hold)
        # Waiting for a slower rank on the node has no fix, and says nothing of the GPU that waits.
        self._own = self._recent.replace("OF, ", f"OF, {_NOT_A_WAIT}, ")

    @property
    def loss(self) -> str:
        """Renders the worst GPU's loss over the last hold time, or over the last two if that share is larger."""

        def percent(seconds: float) -> str:
            worst = f"max(sum by (instance, gpu) ({self._losses.share(self._series, seconds)})) or vector(0)"
            return f'label_replace(round(100 * clamp_max({worst}, 1)), "period", "{format_duration(seconds)}", "", "")'

        hold = self._config.alerts.cause_hold
        # The added 0.1 decides a tie in favour of the shorter period.
        larger = f"topk(1, {percent(hold)} + 0.1 or {percent(2 * hold)})"
        return _each(larger, '{{ printf "%.0f" .Value }}% of the last {{ .Labels.period }}')

    def named(self, label: str) -> str:
        """Lists the values of a label, such as the nodes or the GPUs, with those that lost the most first."""
        return _listed(f"sum by ({label}) ({self._own})", f"{{{{ .Labels.{label} }}}}")

    def _of_the_main_finding(self, text: str) -> str:
        return _each(f"topk(1, sum by (cause, pattern) ({self._own}))", text)

    @property
    def bottleneck(self) -> str:
        title = _words(self._config, "$finding", "title")
        named = f"{{{{ $finding := or .Labels.pattern .Labels.cause }}}}Bottleneck: {title} ({{{{ $finding }}}})."
        return self._of_the_main_finding(named)

    def _fix(self, own_words: Mapping[str, str]) -> str:
        usual = fix_for(self._config, "$finding" if own_words else "(or .Labels.pattern .Labels.cause)")
        return self._of_the_main_finding(for_the_finding(own_words, usual) if own_words else usual)

    def _gpu_hours(self, by: str) -> str:
        """Returns the query for the GPU-hours lost in the last `alerts.digest_every`, summed by these labels."""
        day = self._losses.span(self._config.alerts.digest_every)
        return f"sum by ({by}) (sum_over_time({self._series}[{day}])) * {self._config.alerts.interval:g} / 3600"

    def _report_url(self, workload: str) -> str:
        """Renders the link to the job's report on the node that has lost the most."""
        worst = f"topk(1, sum by (instance, workload) ({self._own}))"
        return _each(worst, _report_url(self._config, ".Labels.instance", workload))


class JobMessage(_LossMessage):
    """Describes what the alert's job loses, apart from losses to the GPUs' own hardware."""

    def __init__(self, config: Config) -> None:
        # This widens `$of` to all tasks of a Slurm array. It asks first whether the job is one, because a regular
        # expression is compared with the name of every job that Prometheus holds.
        tasks = '{{ $of = printf "job=%q, workload=~`%s(_[0-9]+)?`" $labels.job $labels.workload }}'
        is_no_array = "printf `count(last_over_time(gpuwhy_workload_gpus{%s}[1h]))` $of | query"
        widened = f'{{{{ if match "^slurm:[0-9]+$" (or $labels.workload "") }}}}{{{{ if not ({is_no_array}) }}}}'
        setup = f"{_OF_THE_JOB}{widened}{tasks}{{{{ end }}}}{{{{ end }}}}{_ON_ITS_NODE}"
        super().__init__(config, setup, f'{IS_A_BOTTLENECK}, scope!="gpu"')

    def _by_its_culprit(self, slow: str, lone: str, otherwise: str) -> str:
        """Renders one of three texts. For a slow rank, `$of` is narrowed to that rank's GPU."""
        narrowed = '{{ $of = printf "%s, instance=%q, gpu=%q" $of .Labels.instance .Labels.gpu }}'
        either = f'{{{{ if eq .Labels.situation "lone_rank" }}}}{lone}{{{{ else }}}}{slow}{{{{ end }}}}'
        culprit = f'{ranks.CULPRIT}{{OF, workload!~"slurm:.+_.+"}}'
        return self.setup + _each(culprit, either.replace("NARROWED", narrowed), otherwise)

    @property
    def description(self) -> str:
        hold, loss = format_duration(self._config.alerts.cause_hold), f"{ranks.JOB_LOSS}{{OF}}"
        share = _each(f"round(100 * {loss})", "{{ .Value }}%")
        lost = f"{JOB_NAME} lost {share} of {_each(f'{ranks.RANKS}{{OF}}', '{{ .Value }}')} GPUs in the last {hold}."
        gain = _each(as_promql(loss), " Up to {{ .Value }} times faster.")
        return self._by_its_culprit(
            f"{lost} All wait for {RANK}.{{{{ $job := $of }}}}NARROWED {self.bottleneck}{{{{ $of = $job }}}}{gain}",
            f"{lost} All wait while {RANK}, works alone.",
            f"{JOB_NAME} has GPUs on {self.named('instance')} that lost up to {self.loss}. {self.bottleneck}",
        )

    @property
    def fix(self) -> str:
        return self._by_its_culprit(f"NARROWED{self._fix({})}", FINDINGS[Pattern.LONE_RANK].fix, self._fix({}))

    def annotations(self) -> dict[str, str]:
        there = _report_url(self._config, ".Labels.instance", "$labels.workload")
        return {
            "jobs": self.setup + _lost_so_far(f" or {self._gpu_hours('')}"),
            "report_url": self._by_its_culprit(there, there, self._report_url("$labels.workload")),
        }


class HangMessage:
    """Names the rank that did not arrive, if there is one."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._odd = f"{ranks.ODD_RANK}{{OF}}"
        self._first = f"topk(1, {ranks.STALLED}{{OF}})"

    @property
    def description(self) -> str:
        state = '{{ if eq .Labels.state "gone" }}has ended{{ else if eq .Labels.state "waiting" }}is on another line'
        state += "{{ else }}is {{ .Labels.state }}{{ end }}"
        since = _each(f"{ranks.HUNG}{{OF}}", " for {{ .Value | humanizeDuration }}")
        odd = _each(self._odd, f" All wait for {RANK}, whose process {{{{ .Labels.pid }}}} {state}.")
        here = "{{ with $labels.instance }} on {{ . }}{{ end }}"
        return f"{_OF_THE_JOB}No rank of {JOB_NAME.replace('A job', 'a job')}{here} has made progress{since}.{odd}"

    def annotations(self) -> dict[str, str]:
        there = _report_url(self._config, ".Labels.instance", "$labels.workload")
        own = its_account(self._config)
        return own | {"report_url": _OF_THE_JOB + _each(self._odd, there, _each(self._first, there, own["report_url"]))}


class ResourceMessage(_LossMessage):
    """Describes what jobs lose to the alert's shared resource, or to the GPU hardware of its node."""

    def __init__(self, config: Config, scope: str, own_fixes: Mapping[str, str]) -> None:
        super().__init__(config, _OF_THE_RESOURCE, scope)
        self.fix = self.setup + self._fix(own_fixes)

    def annotations(self) -> dict[str, str]:
        jobs = _listed(self._gpu_hours("workload, user"), f"{_JOB} ({_HOURS})")
        held_up = f"{ranks.CULPRIT}{{job=%q, instance=%q}}"
        waits = f" All ranks of {{{{ .Labels.workload }}}} wait for {RANK}."
        return {
            "jobs": f"{self.setup}{_each(self._gpu_hours(''), f'It has cost {_HOURS} so far: ')}{jobs}."
            f'{{{{ range printf `{held_up}` $labels.job (or $labels.instance "") | query }}}}{waits}{{{{ end }}}}',
            "report_url": self.setup + self._report_url(".Labels.workload"),
        }


def _lost_so_far(fallback: str = "") -> str:
    """It looks back a day, since an array's ended tasks are no longer exported."""
    counters = "sum(last_over_time(gpuwhy_workload_gpu_lost_seconds_total{OF}[1d])) / 3600"
    return _each(counters + fallback, f"{JOB_NAME} has lost {_HOURS} so far.")


def its_account(config: Config) -> dict[str, str]:
    """Returns the annotations `jobs` and `report_url` for an alert with a `workload`, on the alert's node."""
    here = '{{ if not (match "^(slurm|pod|launch):" (or $labels.workload "")) }}' + _ON_ITS_NODE + "{{ end }}"
    report = _report_url(config, "$labels.instance", "$labels.workload")
    return {
        "jobs": _OF_THE_JOB + here + _lost_so_far(),
        "report_url": f"{{{{ if $labels.instance }}}}{report}{{{{ end }}}}",
    }


def jobs_on_the_gpu(config: Config) -> dict[str, str]:
    """Returns the annotations `jobs` and `report_url` for an alert on one GPU.

    They look back two hold times, since a job has often died by the time that a fault of its GPU is reported.
    """
    lately = Losses(config).span(2 * config.alerts.cause_hold)
    held, lost = (
        f"sum by (workload, user) (last_over_time(gpuwhy_workload_gpu_{each}_seconds_total{{OF}}[{lately}]))"
        for each in ("held", "lost")
    )
    workloads = f"sort_desc(max by (workload) (count_over_time(gpuwhy_gpu_share_ratio{{OF}}[{lately}])))"
    setup = '{{ $of := printf "job=%q, instance=%q, gpu=%q" $labels.job $labels.instance $labels.gpu }}'
    its_own = '{{ $of := printf "job=%q, instance=%q, workload=%q" $labels.job $labels.instance .Labels.workload }}'
    account = _each(
        f"{lost} / 3600 or 0 * {held}", f"{_JOB} was on this GPU lately, and has lost {_HOURS} on the node."
    )
    report = _report_url(config, "$labels.instance", ".Labels.workload")
    return {
        "jobs": setup + _each(workloads, f"{{{{ if $place }}}} {{{{ end }}}}{its_own}{account}"),
        "report_url": setup + _each(workloads, f"{{{{ if not $place }}}}{report}{{{{ end }}}}"),
    }


def _report_url(config: Config, instance: str, workload: str) -> str:
    """Returns the template for the URL of a job's report. `instance` and `workload` are template expressions."""
    if base := config.alerts.exporter_url:
        exporter = base.rstrip("/").replace("NODE", f'{{{{ reReplaceAll ":[0-9]+$" "" {instance} }}}}')
    else:
        exporter = (
            f'http://{{{{ {instance} }}}}{{{{ if not (match ":[0-9]+$" {instance}) }}}}:{DEFAULT_PORT}{{{{ end }}}}'
        )
    return f"{{{{ if {workload} }}}}{exporter}/jobs/{{{{ {workload} | urlquery }}}}{{{{ end }}}}"
