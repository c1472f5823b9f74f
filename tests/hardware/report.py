import json


def _cell(value):
    return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)


def _table(rows):
    if not rows:
        return "Nothing was measured.\n"
    head = list(dict.fromkeys(key for row in rows for key in row))
    lines = [head, ["---"] * len(head), *([_cell(row.get(key)) for key in head] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown(report):
    warning = "**Made-up data: this ran on the stand-in, not on a GPU.**\n\n" if report["stand_in"] else ""
    measurements = "".join(
        f"### {name}\n\n    {json.dumps(value)}\n\n" for name, value in report["measurements"].items()
    )
    return (
        f"# gpuwhy on {report['machine'].get('name', 'an unknown GPU')}\n\n{warning}{_table([report['machine']])}\n"
        f"## Checks\n\n{_table(report['checks'])}\n## Loads\n\n{_table(report['loads'])}\n"
        f"## Jobs\n\n{_table(report['jobs'])}\n## NVML\n\n{measurements}"
    )
