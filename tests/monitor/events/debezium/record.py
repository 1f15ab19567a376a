"""Has Debezium's embedded engine read a scratch PostgreSQL, and writes what it says to messages.jsonl.gz.

Run it as `python -m tests.monitor.events.debezium.record`. It needs Java 17, Maven and PostgreSQL's server.
"""

import gzip
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from monitor.kafka.local_broker import free_port

VERSION = "3.7.1.Final"
HERE = Path(__file__).parent
MESSAGES = HERE / "messages.jsonl.gz"

BEFORE = """
CREATE TABLE loans (
    id bigint PRIMARY KEY, label smallint, amount numeric(10, 2), rate numeric, fees numeric(6, 2)[],
    ratios numeric[], decided_on date, decided_at timestamptz, decided_local timestamp,
    decided_millis timestamp(3), features jsonb, notes text, scan bytea, tags text[], counts int[]
);
-- A large value that is stored out of line is left out of an update that does not change it.
ALTER TABLE loans ALTER features SET STORAGE EXTERNAL, ALTER notes SET STORAGE EXTERNAL,
    ALTER scan SET STORAGE EXTERNAL, ALTER tags SET STORAGE EXTERNAL, ALTER counts SET STORAGE EXTERNAL;
INSERT INTO loans (id, label, decided_at) VALUES (1, 0, '2026-11-01 08:00+00'), (2, 1, '2026-11-02 08:00+00');
"""
CHANGES = """
INSERT INTO loans VALUES (
    3, 1, -12.34, 0.125, '{1.50, NULL, 20}', '{0.5, 0.25}', '2026-12-01', '2026-12-01 10:30:00.25+01',
    '2026-12-01 09:30:00.25', '2026-12-01 09:30:00.25', '{"age": 30}', 'short', 'ab', '{a, b}', '{1, 2}'
);
INSERT INTO loans (id, features, notes, scan, tags, counts) VALUES (
    4, jsonb_build_object('age', 40, 'essay', repeat('x', 3000)), repeat('y', 3000), repeat('z', 3000)::bytea,
    ARRAY[repeat('t', 3000)], array_fill(7, ARRAY[800])
);
UPDATE loans SET label = 1 WHERE id = 4;
DELETE FROM loans WHERE id = 1;
"""
SNAPSHOT_MESSAGES, CHANGE_MESSAGES = 2, 5  # A tombstone follows the delete.
ARTIFACTS = {
    "io.debezium:debezium-embedded": VERSION,
    "io.debezium:debezium-connector-postgres": VERSION,
    "org.slf4j:slf4j-simple": "1.7.36",
}


def fetch_jars(folder: Path) -> None:
    listed = "".join(
        "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>".format(
            *name.split(":"), version
        )
        for name, version in ARTIFACTS.items()
    )
    (folder / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>tidegauge</groupId><artifactId>record</artifactId>"
        f"<version>1</version><dependencies>{listed}</dependencies></project>"
    )
    goal = ["dependency:copy-dependencies", "-DoutputDirectory=jars"]
    subprocess.run(["mvn", "--batch-mode", "--quiet", *goal], cwd=folder, check=True)


@contextmanager
def postgres(folder: Path) -> Iterator[int]:
    """Yields the port of a new server on loopback."""
    programs = subprocess.check_output(["pg_config", "--bindir"], text=True).strip()
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # The server refuses to run as root.
    if user:
        shutil.chown(folder, user)

    def run(program: str, *arguments: str) -> None:
        command = [f"{programs}/{program}", "-D", "data", *arguments]
        subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
    options = f"-h 127.0.0.1 -p {port} -k '' -c wal_level=logical"
    run("pg_ctl", "--log=postgres.log", "-o", options, "start")
    try:
        yield port
    finally:
        run("pg_ctl", "--mode=immediate", "stop")


def execute(port: int, statements: str) -> None:
    command = ["psql", "-q", "-v", "ON_ERROR_STOP=1", f"postgresql://postgres@127.0.0.1:{port}"]
    subprocess.run(command, input=statements, text=True, check=True)


def record(folder: Path, port: int) -> list[str]:
    settings = {
        "name": "record",
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
        "offset.storage.file.filename": "offsets",
        "database.hostname": "127.0.0.1",
        "database.port": port,
        "database.user": "postgres",
        "database.dbname": "postgres",
        "plugin.name": "pgoutput",
        "topic.prefix": "bank",
    }
    (folder / "settings").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    java = [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-cp",
        "jars/*",
    ]
    execute(port, BEFORE)
    with subprocess.Popen(
        [*java, HERE / "Record.java", "settings"],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as engine:
        printed = (line.removeprefix("MESSAGE ") for line in engine.stdout if line.startswith("MESSAGE "))
        messages = list(islice(printed, SNAPSHOT_MESSAGES))
        execute(port, CHANGES)
        messages += islice(printed, CHANGE_MESSAGES)
    if len(messages) < SNAPSHOT_MESSAGES + CHANGE_MESSAGES:
        raise SystemExit("Debezium stopped early")
    return messages


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        fetch_jars(Path(scratch))
        with postgres(Path(scratch)) as port:
            MESSAGES.write_bytes(gzip.compress("".join(record(Path(scratch), port)).encode(), mtime=0))
