"""Compares what gpuwhy said with the model-labelled truth."""

from pathlib import Path

NOTE = "The GPU is made up and the jobs are model-labelled. The frameworks, the stacks and the host are real."
TARGET = 0.9
PLANTED_BUSY_BELOW = 0.9
HEALTHY_BUSY_FROM = 0.93


def score(job, planted, busy, diagnosis):
    result = {
        "job": job.name,
        "framework": job.framework,
        "healthy": job.is_healthy,
        "true_busy": round(busy, 3),
        "off_design": busy < HEALTHY_BUSY_FROM if job.is_healthy else busy >= PLANTED_BUSY_BELOW,
        "true_cause": job.cause,
        "true_patterns": job.patterns,
        "true_thread": job.thread,
        "planted": sorted(planted),
    }
    if diagnosis is None:
        return result
    gpu = diagnosis["gpus"][0]
    code = gpu.get("code", [])
    first_is_planted = bool(code) and (code[0]["file"], code[0]["line"]) in planted
    return result | {
        "cause": gpu["cause"],
        "pattern": gpu["pattern"],
        "code": code,
        "right": not code if job.is_healthy else first_is_planted,
    }


def line(result):
    text = f"{result['set']:9}{result['job']:30}{result['true_busy']:5.0%} busy"
    if "code" in result:
        place = next((f"{Path(each['file']).name}:{each['line']}" for each in result["code"]), "-")
        text += f"  {result['cause']:14}{result['pattern'] or '-':20}{place:20}"
        text += "right" if result["right"] else "WRONG"
    return text + "  (off design)" * result["off_design"]


def summary(name, results):
    """Gives the text for one set, and whether it met the target. A job that is off design still counts."""
    planted = [result for result in results if not result["healthy"]]
    healthy = [result for result in results if result["healthy"]]
    first = [result for result in planted if result["right"]]
    named = [result for result in planted if result["pattern"]]
    wrong = [result for result in named if result["pattern"] not in result["true_patterns"]]
    blamed = [result for result in healthy if result["code"]]
    rows = (
        ("planted line first", len(first), planted),
        ("with the right thread", sum(each["code"][0]["thread"] == each["true_thread"] for each in first), first),
        ("right cause", sum(each["cause"] == each["true_cause"] for each in planted), planted),
        ("right pattern", len(named) - len(wrong), planted),
        ("wrong patterns", len(wrong), planted),
        ("healthy jobs with a blamed line", len(blamed), healthy),
        ("off design", sum(each["off_design"] for each in results), results),
    )
    text = "\n".join([name, *(f"  {label:33}{count} of {len(among)}" for label, count, among in rows)])
    return text, len(first) >= TARGET * len(planted) and not blamed
