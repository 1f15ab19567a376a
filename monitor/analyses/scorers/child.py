"""The worker process: a line of JSON in, a line out."""

import os
import sys
import traceback
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, TypeAlias

import msgspec

from monitor.analyses.scorers.worker import Reply, Request
from monitor.config.analyses.scorers import PLUGIN_GROUP, ScorerSettings

Scorer: TypeAlias = Callable[[dict[str, Any]], Any]


def load_scorer(settings: ScorerSettings) -> Scorer:
    if settings.plugin is not None:
        scorer: Scorer = entry_points(group=PLUGIN_GROUP)[settings.plugin].load()(**settings.options)
        return scorer
    from monitor.analyses.scorers.neural.scorers import BUILT_IN

    return BUILT_IN[settings.type](settings)


def _answer(request: Request, scorers: dict[str, tuple[Scorer, ScorerSettings]]) -> Reply:
    try:
        if request.settings is not None:
            settings = ScorerSettings.model_validate(request.settings)
            scorers[request.scorer] = load_scorer(settings), settings
            return Reply()
        scorer, settings = scorers[request.scorer]
        value = scorer(request.case)
        return Reply(value if value is None or settings.gives_vectors else float(value))
    except Exception as error:
        # The message of a case's error may quote its text, so only the place is told.
        place = traceback.extract_tb(error.__traceback__)[-1]
        detail = f": {error}" if request.settings is not None else f" at {place.filename}:{place.lineno}"
        return Reply(error=type(error).__name__ + detail)


def serve() -> None:
    os.nice(10)
    scorers: dict[str, tuple[Scorer, ScorerSettings]] = {}
    with os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # so that a scorer's `print` cannot pass for a reply
        for line in sys.stdin.buffer:
            reply = _answer(msgspec.json.decode(line, type=Request), scorers)
            replies.write(msgspec.json.encode(reply) + b"\n")
            replies.flush()


if __name__ == "__main__":
    serve()
