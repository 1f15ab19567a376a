"""Pairs taken through a task as the engine takes them."""

import msgspec
import numpy as np


def outputs_of(task, **fields):
    count = len(next(iter(fields.values())))
    return task.read_predictions({name: fields.get(name, [None] * count) for name in task.prediction_fields})


def pairs_of(task, labels, **fields):
    payloads = outputs_of(task, **fields).payloads
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(payloads))
    assert stored == payloads
    outcomes = task.read_outcomes(dict.fromkeys(task.outcome_fields, labels))
    rows = [row for row, outcome in enumerate(outcomes) if not isinstance(outcome, str)]
    return [stored[row] for row in rows], [outcomes[row] for row in rows]


def summary_of(task, labels, weight=1, **fields):
    payloads, outcomes = pairs_of(task, labels, **fields)
    return task.summarise(payloads, outcomes, np.full(len(payloads), weight))


def report_of(summary, beta=1, naive_error=None):
    return summary.report(beta, naive_error, curves=True)
