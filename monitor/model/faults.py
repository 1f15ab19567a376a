"""The alert for a model, or one of its analyses, that an unexpected error has switched off."""

import structlog

from detectors.alerting.cause import Cause
from monitor.common.errors import InputError, ServiceError
from monitor.model.alerts import plain_cause

log = structlog.get_logger()
WHOLE_MODEL = "model"


def report_fault(model: str, part: str, why: Exception | str, time: int) -> Cause:
    """Log the trace, and return the alert's cause.

    `part` is an analysis's name or `WHOLE_MODEL`. `why` is its error, or an analysis that it needs.
    """
    if isinstance(why, str):
        reason = f"the fault of {why}, which it needs"
    else:
        log.error("switched off by an error", model=model, part=part, exc_info=why)
        # Only our own errors are quoted, since another's text may hold any value of the user's.
        is_ours = isinstance(why, InputError | ServiceError)
        reason = (
            f"an error ({why})"
            if is_ours
            else f"an unexpected {type(why).__name__}, whose trace is in the log"
        )
    loss = "its events are being dropped" if part == WHOLE_MODEL else "its figures and alerts are absent"
    sentence = f"switched off by {reason}; {loss} until a reload (SIGHUP) or a restart tries it again"
    return plain_cause(part, sentence, time, critical=part == WHOLE_MODEL)
