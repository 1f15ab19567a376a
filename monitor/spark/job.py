"""The job as a process: it runs the query, restarts it after failures, and stops when told.

Now and then it also restarts the query for a sweep, a short run that drops expired state.
"""

import json
import re
import threading
from functools import partial
from typing import Any

import structlog
from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from monitor.common.clock import read_clocks
from monitor.common.errors import InputError, ServiceError
from monitor.common.units import SECOND, format_time, has_begun
from monitor.events.times import to_micros
from monitor.kafka.interface import Producer
from monitor.spark.checkpoint import JobCheckpoint
from monitor.spark.driver import Driver
from monitor.spark.plan import Plan
from monitor.spark.query import keyed_events, run_stages
from monitor.spark.session import CONNECTOR, HadoopFolder
from monitor.spark.source import lag_of

log = structlog.get_logger()
_POLL_SECONDS = 0.2
_RETRY_SECONDS = 10
# In a backlog, generations may expire with every batch, and a sweep costs two restarts.
_BATCHES_BETWEEN_SWEEPS = 5


class Job:
    def __init__(
        self, session: SparkSession, plan: Plan, options: dict[str, str], producer: Producer
    ) -> None:
        assert plan.settings.spark is not None
        self._session, self._options, self._settings = session, options, plan.settings.spark
        self._generations = plan.generations
        self._plan = session.sparkContext.broadcast(plan)
        place = self._settings.checkpoint
        checkpoint = JobCheckpoint(
            HadoopFolder(session, f"{place}/tidegauge"), place, plan.name, plan.settings
        )
        self._driver = Driver(plan, checkpoint, producer, self._settings.summaries_topic)
        self._query: StreamingQuery | None = None
        # Held while a query starts, and by each batch: that of a stopped query may still be publishing.
        self._lock = threading.Lock()
        self._failure: Exception | None = None
        self._batches = 0

    def run(self, stop: threading.Event) -> None:
        """A failure before the first batch is raised, as the config may be at fault. Others are retried."""
        sweeping = False
        while not stop.is_set():
            try:
                sweeping = self._run_query(stop, sweeping=sweeping)
            except ServiceError as error:
                if not self._batches or self._session.sparkContext._jsc.sc().isStopped():
                    raise
                log.error("the query failed, and will start again", cause=str(error))
                stop.wait(_RETRY_SECONDS)

    def _run_query(self, stop: threading.Event, *, sweeping: bool) -> bool:
        """Returns whether the next query should sweep."""
        floor, first = self._floor(), self._batches
        with self._lock:
            self._query = query = self._start(floor, sweeping=sweeping)
        try:
            while not stop.wait(_POLL_SECONDS):
                if not query.isActive:
                    raise _explained(self._failure or query.exception())
                if sweeping and _watermark(_progress(query)) >= floor:
                    self._driver.swept = floor
                    dropped = sum(
                        op.numRowsRemoved for each in query.recentProgress for op in each.stateOperators
                    )
                    log.info("expired generations dropped", until=format_time(floor), entries=dropped)
                    return False
                may_sweep = not sweeping and self._batches >= first + _BATCHES_BETWEEN_SWEEPS
                if may_sweep and self._floor() > max(0, self._driver.swept):
                    return True
            # Spark would log the batch that this cuts short as a failure.
            self._session.sparkContext.setLogLevel("FATAL")
            return False
        finally:
            query.stop()

    def _floor(self) -> int:
        return max(0, self._generations.expired_by(self._driver.times.settled))

    def _start(self, floor: int, *, sweeping: bool) -> StreamingQuery:
        self._failure = None
        try:
            changed = keyed_events(self._session, self._plan, self._options, floor, sweeping=sweeping)
        except AnalysisException as error:
            raise InputError(f"Spark lacks its Kafka source; add --packages {CONNECTOR}. {error}") from None
        return (
            changed.writeStream.outputMode("update")
            .option("checkpointLocation", self._settings.checkpoint)
            .trigger(processingTime=f"{self._settings.batch_interval // 1000} milliseconds")
            .foreachBatch(self._run_batch)
            .start()
        )

    def _run_batch(self, changed: DataFrame, number: int) -> None:
        with self._lock:
            try:
                self._publish(changed, number)
            except Exception as error:
                self._failure = error
            else:
                return
        # The real error is kept out of this one, since a long message overflows Spark's stack.
        raise RuntimeError("not published")

    def _publish(self, changed: DataFrame, number: int) -> None:
        assert self._query is not None
        began, lag = read_clocks(), lag_of(_progress(self._query))
        stages = partial(run_stages, changed, number, self._plan)
        totals = self._driver.run_batch(str(self._query.id), number, stages, lag, began).counts.events
        self._batches += 1
        if events := totals.predictions + totals.outcomes + totals.duplicates:
            seconds, closed = (read_clocks().uptime - began.uptime) / SECOND, self._driver.times.closed
            reached = format_time(closed) if has_begun(closed) else None
            log.info(
                "batch published", batch=number, events=events, seconds=round(seconds, 1), closed=reached
            )


def _explained(failure: BaseException | None) -> BaseException:
    """Spark has logged its whole trace, in which the last line that names an error is the cause."""
    if failure is not None and not isinstance(failure, PySparkException | Py4JError):
        return failure
    causes = re.findall(
        r"^(?:Caused by: |: )?([\w.]+(?:Error|Exception|Unavailable): .*)", str(failure), re.M
    )
    return ServiceError(f"Spark stopped the query: {(causes[-1] if causes else str(failure))[:1000]}")


def _progress(query: StreamingQuery) -> Any:
    progress = query.lastProgress
    return json.loads(progress.json) if progress else None


def _watermark(progress: Any) -> int:
    """Spark's own watermark in a finished batch. State that expires by it has been dropped."""
    text = progress.get("eventTime", {}).get("watermark") if progress else None
    return int(to_micros([text], "UTC")[0][0]) if text else 0
