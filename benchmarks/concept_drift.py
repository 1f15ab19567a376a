"""The estimators and the `concept_drift` rule on simulated months of hourly windows.

python -m benchmarks.concept_drift [--months N]

Each month has a reference of its own, of two weeks. Changes begin on the month's first hour.
"""

from dataclasses import dataclass

import click
import numpy as np
import pandas as pd
from scipy.special import expit

from monitor.analyses.estimation.classifier import Classifier
from monitor.analyses.estimation.reference import Reference
from monitor.analyses.estimation.regressor import Regressor
from monitor.common.units import HOUR
from monitor.config.model import ModelSettings
from monitor.model.performance.cohorts import CohortContents
from monitor.reference.data import Labelled, Rows
from monitor.reference.rows import FEATURE, OUTPUT
from monitor.state.frame import Frame, boxed

ROWS_AN_HOUR = 100


@dataclass(frozen=True)
class World:
    inputs: float = 0.0
    """A shift of the feature, in standard deviations."""
    concept: float = 0.0
    """A shift of the label's log odds, or of the logarithm of the error's size."""
    weather: float = 0.0
    """The deviation of a like shift that each day draws afresh, in the reference too."""

    def draw(self, task: str, random: np.random.Generator, hours: int) -> Frame:
        size = hours * ROWS_AN_HOUR
        times = np.arange(size) * HOUR // ROWS_AN_HOUR
        x = random.normal(self.inputs, 1, size)
        change = self.concept + random.normal(0, self.weather, hours // 24 + 1)[times // (24 * HOUR)]
        if task == "binary":
            name, outputs = "score", expit(2 * x - 1)
            labels = (random.random(size) < expit(1.5 * x - 1 + change)).astype(int)
        else:
            name, outputs = "prediction", 10 * x
            labels = outputs + random.normal(0, np.exp(x / 2 + change))
        columns = {FEATURE + "x": x, OUTPUT + name: outputs, "payload": boxed(outputs.tolist())}
        outcomes = boxed([{"label": label} for label in labels.tolist()])
        return Frame(times, columns | {"outcome": outcomes, "key": np.arange(size, dtype=np.uint64)})


WORLDS = {
    "steady": World(),
    "weather": World(weather=0.15),
    "inputs +1": World(inputs=1),
    "inputs -3": World(inputs=-3),
    "inputs +3": World(inputs=3),
    "concept +0.5": World(concept=0.5),
    "concept -1": World(concept=-1),
}


def month(task: str, world: World, seed: int) -> dict[str, float]:
    """The hours until the alert, if any, and how often the first day's intervals held each metric."""
    random, settings = np.random.default_rng(seed), ModelSettings(task=task)
    past = World(weather=world.weather).draw(task, random, 14 * 24)
    reference = Reference(Labelled(past["payload"], past["outcome"], past.times), settings)
    method = (
        Classifier.fit(reference)
        if task == "binary"
        else Regressor.fit(reference, Rows({"x": past[FEATURE + "x"]}, {}), {"x": "numeric"})
    )
    stream, evidence, summarise = (
        world.draw(task, random, 720),
        method.rule.start(),
        settings.create_task().summarise,
    )
    held, fired = [], {}
    for hour in range(720):
        rows = stream.take(slice(hour * ROWS_AN_HOUR, (hour + 1) * ROWS_AN_HOUR))
        sums, expected = method.summarise(rows)
        summary = summarise(rows["payload"].tolist(), rows["outcome"].tolist(), np.ones(len(rows), int))
        if hour < 24:
            realised, estimates = summary.report(1, None, False).metrics, method.estimator.estimate(sums)
            held.append(
                {
                    name: low <= realised[name] <= high
                    for name, (_, low, high) in estimates.items()
                    if name in realised
                }
            )
        elif fired:
            break
        compared = method.compare(CohortContents(len(rows), summary, sample=rows), expected)
        period = hour * HOUR, (hour + 1) * HOUR
        if compared and method.rule.update(evidence, compared[0], 1, period, "normal", lambda *_: ""):
            fired.setdefault("hours", hour + 1)
    return fired | pd.DataFrame(held).astype(float).mean().to_dict()


@click.command()
@click.option("--months", default=50)
def main(months: int) -> None:
    for task in ("binary", "regression"):
        table = {}
        for name, world in WORLDS.items():
            runs = pd.DataFrame([{"hours": np.nan} | month(task, world, seed) for seed in range(months)])
            hours = runs.pop("hours")
            table[name] = {"alerted": hours.count(), "median hours": hours.median(), **runs.mean()}
        click.echo(f"{task}, {months} months\n{pd.DataFrame(table).T.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
