"""The stages as a streaming query."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from monitor.limits import GC_THRESHOLDS
from monitor.spark import cargo, decoding, joining, summarising
from monitor.spark.cargo import Cargo, from_arrow, to_arrow
from monitor.spark.clock import Times
from monitor.spark.plan import Plan

Batches = Iterable[pa.RecordBatch]


def keyed_events(
    session: SparkSession, plan: Broadcast[Plan], options: Mapping[str, str], floor: int, *, sweeping: bool
) -> DataFrame:
    """Each id's events, whenever they change. A query that is `sweeping` drops what expired by `floor`.

    Spark reads through all of its state in every batch of a query with a watermark, so only a sweep has one.
    """
    topics = sql.array(*map(sql.lit, plan.value.topics))
    messages = (
        session.readStream.format("kafka")
        .options(**options)
        .load()
        .withColumns({"topic": sql.array_position(topics, sql.col("topic")) - 1, "batch": _batch_time()})
        .withColumn("timestamp", sql.unix_millis("timestamp"))
    )
    events = _map(messages, lambda batches: decoding.decode(plan.value, floor, batches), decoding.SCHEMA)
    # Ticks keep batches coming while the topics are silent, and they alone move Spark's watermark.
    ticks = session.readStream.format("rate").option("numPartitions", 1).load()
    ticks = ticks.select(sql.lit(b"").alias("id"), sql.timestamp_micros(sql.lit(floor)).alias("expiry"))
    if sweeping:
        ticks = ticks.withWatermark("expiry", "0 seconds")
    return (
        ticks.unionByName(events.withColumn("expiry", sql.timestamp_micros("expiry")), True)
        .groupBy("id", "expiry")
        .agg(
            sql.min_by("event", "arrival", joining.MAX_EVENTS_OF_AN_ID).alias("events"),
            sql.last("chunk").alias("chunk"),
        )
        .withColumns({"expiry": sql.unix_micros("expiry"), "batch": _batch_time()})
    )


def run_stages(changed: DataFrame, plan: Broadcast[Plan], times: Times) -> Iterator[Cargo]:
    """One batch of `keyed_events`, as merged parts."""
    joined = _map(changed, lambda batches: to_arrow(joining.join(plan.value, times, batches)), cargo.SCHEMA)
    parts = _by_key(joined, lambda groups: summarising.summarise(plan.value, times, groups))
    for lane, step, cohort, value in _by_key(
        parts, lambda groups: summarising.merge(plan.value, groups)
    ).collect():
        yield (lane, step, cohort), bytes(value)


def _batch_time() -> Any:
    """Spark logs it with the batch's offsets, so it is the same when the batch is run again."""
    return sql.unix_millis(sql.current_timestamp())


def _by_key(rows: DataFrame, stage: Callable[[Any], Iterable[Cargo]]) -> DataFrame:
    grouped = rows.repartition(*cargo.KEY).sortWithinPartitions(*cargo.KEY)
    return _map(grouped, lambda batches: to_arrow(stage(from_arrow(batches))), cargo.SCHEMA)


def _map(rows: DataFrame, stage: Callable[[Batches], Batches], schema: str) -> DataFrame:
    def run(batches: Batches) -> Batches:
        gc.set_threshold(*GC_THRESHOLDS)
        return stage(batches)

    return rows.mapInArrow(run, schema)
