"""The stages as a streaming query."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
from pyspark import Broadcast, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from monitor.common.limits import GC_THRESHOLDS
from monitor.spark import decoding, joining, shuffle, summarising
from monitor.spark.clock import Times
from monitor.spark.plan import Plan
from monitor.spark.shuffle import ShuffleRow, from_arrow, to_arrow

Batches = Iterable[pa.RecordBatch]


def keyed_events(
    session: SparkSession, plan: Broadcast[Plan], options: Mapping[str, str], floor: int, *, sweeping: bool
) -> DataFrame:
    """Each id's events, whenever they change. A query that is `sweeping` drops what expired by `floor`.

    Spark reads through all of its state in every batch of a query with a watermark, so only a sweep has one.
    """
    columns = {
        "topic": sql.array_position(sql.array(*map(sql.lit, plan.value.topics)), sql.col("topic")) - 1,
        "timestamp": sql.unix_millis("timestamp"),
        # Spark takes quadratic time to pass a run of null lists to Python.
        "headers": sql.coalesce("headers", sql.array()),
        # Spark logs this with the batch's offsets, so it is the same when the batch is run again.
        "now": sql.unix_micros(sql.current_timestamp()),
    }
    source = session.readStream.format("kafka").options(**options).load()
    messages = source.withColumns(columns).drop("timestampType")
    events = _map(
        messages, lambda rows: decoding.decode(plan.value, floor, _batch_number(), rows), decoding.SCHEMA
    )
    # Ticks keep batches coming while the topics are silent, and they alone move Spark's watermark.
    ticks = session.readStream.format("rate").option("numPartitions", 1).load()
    ticks = ticks.select(sql.lit(b"").alias("id"), sql.timestamp_micros(sql.lit(floor)).alias("expiry"))
    if sweeping:
        ticks = ticks.withWatermark("expiry", "0 seconds")
    return (
        ticks.unionByName(events.withColumn("expiry", sql.timestamp_micros("expiry")), True)
        # Spark would aggregate first. That pads each id to MAX_EVENTS_OF_AN_ID places, and then shuffles it.
        .repartition("id", "expiry")
        .groupBy("id", "expiry")
        .agg(
            sql.min_by("event", "arrival", joining.MAX_EVENTS_OF_AN_ID).alias("events"),
            sql.max_by("chunk", "arrival").alias("chunk"),
        )
        .withColumn("expiry", sql.unix_micros("expiry"))
    )


def run_stages(changed: DataFrame, number: int, plan: Broadcast[Plan], times: Times) -> Iterator[ShuffleRow]:
    """One batch of `keyed_events`, as merged parts."""
    joined = _map(
        changed, lambda rows: to_arrow(joining.join(plan.value, times, number, rows)), shuffle.SCHEMA
    )
    parts = _by_key(joined, lambda groups: summarising.summarise(plan.value, times, groups))
    merged = _by_key(parts, lambda groups: summarising.merge(plan.value, groups))
    for kind, step, cohort, value in merged.collect():
        yield (kind, step, cohort), bytes(value)


def _batch_number() -> int:
    """On an executor."""
    return int(TaskContext.get().getLocalProperty("streaming.sql.batchId"))


def _by_key(rows: DataFrame, stage: Callable[[Any], Iterable[ShuffleRow]]) -> DataFrame:
    grouped = rows.repartition(*shuffle.KEY).sortWithinPartitions(*shuffle.KEY)
    return _map(grouped, lambda batches: to_arrow(stage(from_arrow(batches))), shuffle.SCHEMA)


def _map(rows: DataFrame, stage: Callable[[Batches], Batches], schema: str) -> DataFrame:
    def run(batches: Batches) -> Batches:
        gc.set_threshold(*GC_THRESHOLDS)
        return stage(batches)

    return rows.mapInArrow(run, schema)
