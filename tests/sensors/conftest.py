import pytest

from stoplab import ingest


@pytest.fixture
def read(tmp_path):
    """Ingest logs that are given as text or bytes."""

    def run(*logs, step=60, **options):
        paths = [tmp_path / f"log{number}" for number in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(log if isinstance(log, bytes) else log.encode())
        return ingest(paths, step, **options)

    return run
