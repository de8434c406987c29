"""The cache of compiled code never stops a run."""

import errno
import importlib.util
import logging
import sys

import pytest
from numba.core import caching

from segfcm import jit


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "doubling.py"
    source.write_text("from segfcm import jit\n\n@jit.kernel\ndef double(x):\n    return 2 * x\n")

    def fresh():
        spec = importlib.util.spec_from_file_location("doubling", source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        return module.double

    return fresh


def zeroed_in_the_middle(content):
    middle = len(content) // 2
    return content[:middle] + bytes(64) + content[middle + 64 :]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda c: c[:-20], zeroed_in_the_middle])
def test_damaged_code_is_compiled_again_and_kept(pattern, damage, load, tmp_path):
    load()(1)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    for hits in (0, 1):
        assert (double := load())(2) == 4 and double.stats.cache_hits.total() == hits


def test_code_of_another_signature_is_not_taken(load, tmp_path):
    double = load()
    double(1), double(1.5)
    whole, fractional = sorted(tmp_path.rglob("*.nbc"))
    fractional.write_bytes(whole.read_bytes())  # as when two processes compile at once
    assert load()(1.25) == 2.5


def test_a_full_disk_gives_a_notice(load, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", full)
    jit._say_once.cache_clear()
    with caplog.at_level(logging.INFO, "segfcm"):
        assert load()(2) == 4
    assert "NUMBA_CACHE_DIR" in caplog.text
