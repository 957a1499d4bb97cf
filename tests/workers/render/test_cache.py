from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from orchestrator.store.files.storage import Storage
from workers.render.cache import ArrayCache


def filled(value, length=100):
    return lambda: np.full(length, value, np.float32)


def test_an_array_is_made_once_for_its_key_and_cannot_be_changed(tmp_path):
    ArrayCache(tmp_path).get(("a",), filled(1))
    later = ArrayCache(tmp_path)

    assert later.get(("a",), filled(2))[0] == 1
    assert later.get(("b",), filled(2))[0] == 2
    with pytest.raises(ValueError, match="read-only"):
        later.get(("a",), filled(2))[0] = 3


def test_memory_keeps_only_the_most_recently_used(tmp_path):
    cache = ArrayCache(tmp_path, memory_bytes=800)
    for key in "abac":
        cache.get((key,), filled(1))
    for file in tmp_path.iterdir():
        file.unlink()

    assert [cache.get((key,), filled(2))[0] for key in "acb"] == [1, 1, 2]


@pytest.mark.parametrize("kept_bytes", [0, 3, 40, 200])
def test_a_file_cut_short_is_made_again(tmp_path, kept_bytes):
    ArrayCache(tmp_path).get(("a",), filled(1))
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:kept_bytes])

    assert ArrayCache(tmp_path).get(("a",), filled(2))[0] == 2
    assert ArrayCache(tmp_path).get(("a",), filled(3))[0] == 2


def test_caches_racing_on_one_folder_leave_one_whole_file(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        arrays = pool.map(lambda _: ArrayCache(tmp_path).get(("a",), filled(1, 500_000)), range(16))

        assert [array.sum() for array in arrays] == [500_000] * 16
    assert len(list(tmp_path.iterdir())) == 1


def test_a_folder_that_cannot_be_written_warns_once_and_still_gives_the_array(tmp_path, caplog):
    (tmp_path / "file").touch()
    cache = ArrayCache(tmp_path / "file" / "cache")

    assert [cache.get((value,), filled(value))[0] for value in (1, 2)] == [1, 2]
    assert caplog.text.count("TALKOVER_CACHE_DIR") == 1


def test_what_one_machine_has_got_another_need_not_make_even_if_it_was_made_before_sharing(tmp_path):
    shared = Storage(str(tmp_path / "shared"))
    ArrayCache(tmp_path / "first").get(("old",), filled(1))
    first, second = (ArrayCache(tmp_path / name, shared=shared) for name in ("first", "second"))
    for key in ("old", "new"):
        first.get((key,), filled(1))

    assert [second.get((key,), filled(2))[0] for key in ("old", "new", "other")] == [1, 1, 2]
