"""Words the findings of a job's account, from a verdict or else from the cause and the pattern alone."""

from gpuwhy.catalogue.causes import FIXES
from gpuwhy.catalogue.labels import FINDINGS
from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.whole_run import UNUSED_GPUS
from gpuwhy.diagnosis.finding import Finding
from gpuwhy.diagnosis.verdict import Verdict
from gpuwhy.model.account import Loss
from gpuwhy.model.cause import WORDS, Cause
from gpuwhy.report.advice import advice
from gpuwhy.report.sentences import sentence
from gpuwhy.text import printable


def usual_loss(cause: str, pattern: str | None = None) -> Loss:
    """Returns a finding in the general words of its pattern, or else of its cause, for a loss without a verdict."""
    if cause == Cause.IDLE:
        title = Pattern.ALLOCATED.advice.title
        return Loss(
            cause=str(cause), pattern=Pattern.ALLOCATED.value, title=title, confidence="high", action=UNUSED_GPUS
        )
    if words := FINDINGS.get(pattern or ""):
        return Loss(cause=str(cause), pattern=pattern, title=words.title, action=words.fix)
    fix = next((each for known, each in FIXES.items() if known == cause), "")
    return Loss(cause=str(cause), pattern=pattern, title=WORDS.get(cause, cause), action=fix)


def described(verdict: Verdict, finding: Finding, share_of_the_job: float) -> Loss:
    """Returns a loss without seconds, in the words that this verdict has for the finding."""
    loss = usual_loss(finding.cause, finding.pattern and finding.pattern.value)
    loss.confidence, loss.phase = finding.confidence.value, finding.phase and finding.phase.value
    loss.evidence = [printable(sentence(each)) for each in finding.evidence]
    # A finding without evidence, such as "warming up", keeps its cause's general words.
    if finding.evidence or finding.blind_spots:
        words = advice(verdict, finding, share_of_the_job)
        loss.title = printable(words.title)
        loss.action = printable(words.action)
        loss.links = list(words.links)
    return loss
