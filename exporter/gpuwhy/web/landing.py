"""The plain page at /."""

from html import escape

from gpuwhy import __version__
from gpuwhy.model.window import Window
from gpuwhy.text import printable

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gpuwhy</title>
<style>
  :root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }}
  body {{ max-width: 50rem; margin: 2rem auto; padding: 0 1rem }}
  th, td {{ text-align: left; vertical-align: top; padding: 0 1.5rem 0 0 }}
</style>
<h1>gpuwhy</h1>
<p>A Prometheus exporter for AI servers, version {version}.</p>
{replayed}<p><a href="metrics">Metrics</a> and the <a href="api/v1/diagnosis">diagnosis</a> of each GPU</p>
<table>
<tr><th>Source<th>State<th>Reason
{rows}
</table>
</html>
"""


def landing_page(window: Window) -> str:
    rows = (
        "<tr>" + "".join(f"<td>{escape(printable(cell))}" for cell in (history.name, history.state, history.reason))
        for history in window.histories.values()
    )
    replayed = f"<p><b>Replayed: {escape(printable(window.replayed))}</b></p>\n" if window.replayed else ""
    return _PAGE.format(version=__version__, replayed=replayed, rows="\n".join(rows))
