"""The runbook, as each alert's next steps and as a page. Its one source is `docs/runbook.md`."""

import re
from functools import cache
from pathlib import Path

from sinks.incidents import NextSteps

_LINK = re.compile(r"\[([^\]]+)\]\(([^)]+)\)")
_STEP = re.compile(r"^\d+\. (.+(?:\n +.+)*)", re.MULTILINE)
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>tidegauge runbook</title>
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 46rem; margin: 2rem auto; padding: 0 1rem }
pre { overflow-x: auto }
td, th { text-align: left; vertical-align: top; padding: .25rem .75rem .25rem 0 }
:target { background: #fc03 }
</style>
<p><a href="./">All models</a></p>
"""


@cache
def _text() -> str:
    """A wheel has a copy beside this file; see `force-include` in pyproject.toml."""
    here = Path(__file__)
    copy = here.with_name("runbook.md")
    return (copy if copy.exists() else here.parents[1] / "docs" / "runbook.md").read_text("utf-8")


@cache
def next_steps(alert: str) -> NextSteps | None:
    """An entry's numbered steps, or its first paragraph if it has none. None if there is no entry."""
    entry = re.search(rf"^### {re.escape(alert)}\n+(.*?)(?=^##|\Z)", _text(), re.MULTILINE | re.DOTALL)
    if entry is None:
        return None
    steps = _STEP.findall(entry[1]) or entry[1].split("\n\n")[:1]
    return NextSteps(alert, alert.lower(), tuple(" ".join(_LINK.sub(r"\1", step).split()) for step in steps))


@cache
def runbook_page() -> str:
    from markdown_it import MarkdownIt

    # The rest of the manual is not served, so a link into it becomes the name of its file.
    text = _LINK.sub(
        lambda link: link[0] if link[2].startswith(("#", "http")) else f"{link[1]} (`docs/{link[2]}`)",
        _text(),
    )
    body = MarkdownIt("js-default").render(text)
    return _PAGE + re.sub(
        r"<h3>(\w+)</h3>", lambda title: f'<h3 id="{title[1].lower()}">{title[1]}</h3>', body
    )
