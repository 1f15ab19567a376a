"""A Spark session as the job needs it, and files through its Hadoop file system."""

import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyspark
import structlog
from pyspark.sql import SparkSession

from monitor.common.errors import InputError, ServiceError
from monitor.config.spark import SparkSettings
from monitor.spark.source import as_text

log = structlog.get_logger()
_EXIT_SECONDS = 15
CONNECTOR = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"
# With smaller regions, Java's default collector marks the whole heap after every few chunks of messages.
_LARGE_REGIONS = "-XX:G1HeapRegionSize=32m"
_STATE = "spark.sql.streaming.stateStore."
_DEFAULTS = {
    _STATE + "providerClass": "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider",
    _STATE + "rocksdb.changelogCheckpointing.enabled": "true",
    # Counting rows costs a read for every write.
    _STATE + "rocksdb.trackTotalNumberOfRows": "false",
    # Each batch's log of changes holds its features, so few are kept.
    "spark.sql.streaming.minBatchesToRetain": "10",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.redaction.options.regex": r"(?i)url|jaas|password|keystore\.key",
}


@contextmanager
def open_session(name: str, settings: SparkSettings, master: str | None) -> Iterator[SparkSession]:
    session = _start(name, settings, master)
    jvm = session.sparkContext._gateway.proc
    try:
        yield session
    finally:
        session.stop()
        # A JVM that we started may hang as it exits, so it is ended. Under spark-submit it is not ours.
        if jvm is not None:
            jvm.terminate()
            try:
                jvm.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                log.warning("Spark's JVM did not end, and is killed")
                jvm.kill()


def _start(name: str, settings: SparkSettings, master: str | None) -> SparkSession:
    """What `spark.conf` or spark-submit sets wins over the job's defaults."""
    # pyspark imports pandas, which no stage uses.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    conf = as_text(settings.conf) | ({"spark.master": master} if master else {})
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        # Not under spark-submit, which would have chosen all of these.
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_SUBMIT_OPTS", _LARGE_REGIONS)
        own = {"spark.master": "local[*]", "spark.jars.packages": CONNECTOR, "spark.driver.memory": "2g"}
        conf = own | {"spark.app.name": f"tidegauge {name}", "spark.ui.showConsoleProgress": "false"} | conf
        if conf["spark.master"].startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    try:
        session = SparkSession.builder.config(map=conf).getOrCreate()
    except pyspark.errors.PySparkRuntimeError as error:
        raise ServiceError(f"Spark did not start; it needs Java 17 or later. {error}") from None
    context = session.sparkContext
    # A cluster may not have its executors yet, and keeps Spark's 200.
    cores = {"spark.sql.shuffle.partitions": str(context.defaultParallelism)}
    for key, value in (_DEFAULTS | (cores if context.master.startswith("local") else {})).items():
        if not context.getConf().contains(key):
            session.conf.set(key, value)
    return session


class HadoopFolder:
    """pyspark has no public way to a cluster's file system."""

    def __init__(self, session: SparkSession, place: str) -> None:
        jvm: Any = session._jvm
        self._path = jvm.org.apache.hadoop.fs.Path
        self._place = place
        try:
            self._files = self._path(place).getFileSystem(
                session._jsparkSession.sessionState().newHadoopConf()
            )
            self._files.mkdirs(self._path(place))
        except Exception as error:  # py4j's, or pyspark's translation of it
            cause = str(getattr(error, "java_exception", error)).splitlines()[0]
            raise InputError(f"spark.checkpoint cannot be used: {cause}") from None

    def read(self, name: str) -> bytes | None:
        if not self._files.exists(path := self._path(self._place, name)):
            return None
        stream = self._files.open(path)
        try:
            return bytes(stream.readAllBytes())
        finally:
            stream.close()

    def create(self, name: str, data: bytes) -> None:
        stream = self._files.create(scratch := self._path(self._place, f"{name}.tmp"), True)
        stream.write(bytearray(data))
        stream.close()
        if not self._files.rename(scratch, self._path(self._place, name)):
            raise ServiceError(f"cannot write {self._place}/{name}; is another job using this checkpoint?")

    def delete(self, name: str) -> None:
        self._files.delete(self._path(self._place, name), False)

    def names(self) -> list[str]:
        return [each.getPath().getName() for each in self._files.listStatus(self._path(self._place))]
