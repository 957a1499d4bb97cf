import json

import numpy as np
import pytest
from s3fs import S3FileSystem

from orchestrator.errors import InputError
from orchestrator.settings import Settings
from orchestrator.store.files.archive import Archive
from orchestrator.store.files.storage import Storage, StorageUnavailable
from scenarios.record.recording import Recording
from tests.support.bucket import BUCKET, aws_variables, running_s3
from tests.support.sockets import dead_port
from workers.context import open_context


@pytest.fixture(scope="module")
def s3():
    with running_s3() as variables:
        yield variables


@pytest.fixture
def use(monkeypatch):
    def use(variables):
        S3FileSystem.clear_instance_cache()
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    yield use
    S3FileSystem.clear_instance_cache()


@pytest.mark.parametrize("root", ["{folder}/a [1]::b", "file://{folder}/a", f"s3://{BUCKET}/team/"])
def test_recordings_come_back_as_saved_and_only_the_named_run_is_removed(root, tmp_path, s3, use):
    use(s3)
    archive, ramp = Archive(root.format(folder=tmp_path)), np.arange(800, dtype=np.int16)
    gone, kept = (archive.save(f"{run}/1", Recording(8000, ramp, -ramp, (), 1.5)) for run in ("ab", "abc"))

    archive.remove_run("ab")
    archive.remove_run("ab")

    assert archive.load(kept).agent.tolist() == (-ramp).tolist()
    assert archive.audio(kept).startswith(b"fLaC")
    assert json.loads(archive.events(kept))["lateness_ms"] == 1.5
    for read in (archive.audio, archive.events):
        with pytest.raises(FileNotFoundError):
            read(gone)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ftp://127.0.0.1/files", "neither a folder nor a bucket"),
        ("s3://", "neither a folder nor a bucket"),
        ("s3://key:hunter2@bucket/x", "neither a folder nor a bucket"),
        ("s3://no-such-bucket/x", "create the bucket"),
        ("{folder}/file/below", "a folder that you can write to"),
    ],
)
def test_storage_that_cannot_be_used_is_refused_at_the_start(url, cause, tmp_path, s3, use):
    use(s3)
    (tmp_path / "file").touch()

    with pytest.raises(InputError, match=f"^TALKOVER_STORAGE_URL: .*{cause}") as refusal:
        open_context(Settings(home=tmp_path, storage_url=url.format(folder=tmp_path)))

    assert "hunter2" not in str(refusal.value)


def test_a_store_that_is_down_is_not_taken_for_a_missing_file(use):
    with dead_port() as port:
        use(aws_variables(port))
        with pytest.raises(StorageUnavailable):
            Storage(f"s3://{BUCKET}").read("anything")
