import threading
import time

import pytest

from segfcm.parallel import Deferred, limit_threads, map_threads


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 3, 100])
def test_each_item_is_done_once_and_comes_back_in_order(threads, count):
    done = []
    with limit_threads(threads):
        found = map_threads(lambda item: done.append(item) or -item, range(count))
    assert found == [-item for item in range(count)]
    assert sorted(done) == list(range(count))


def test_the_first_items_error_is_raised_even_if_a_later_one_fails_sooner():
    failed = threading.Event()

    def work(item):
        if item == 0:
            assert failed.wait(10)
        elif item in (1, 2):
            failed.set()
            raise IndexError(f"item {item}")

    with limit_threads(2), pytest.raises(IndexError, match="item 1"):
        map_threads(work, range(4))


def test_an_interruption_begins_no_further_item():
    begun = []

    def work(item):
        begun.append(item)
        raise KeyboardInterrupt

    with limit_threads(3), pytest.raises(KeyboardInterrupt):
        map_threads(work, range(30))
    assert len(begun) <= 3


def test_with_one_thread_deferred_work_waits_until_it_is_asked_for_and_runs_once():
    ran = []
    deferred = Deferred(lambda: ran.append(threading.current_thread()) or 7)
    with limit_threads(1):
        deferred.start()
    assert not ran
    assert deferred.result() == deferred.result() == 7
    assert ran == [threading.current_thread()]


def test_a_thread_that_waits_for_deferred_work_helps_with_it():
    begun, both = threading.Event(), threading.Barrier(2, timeout=10)

    def work():
        begun.set()
        return map_threads(lambda _: both.wait(), range(2))

    deferred = Deferred(work)
    with limit_threads(2):
        deferred.start()
        assert begun.wait(10)
        assert sorted(deferred.result()) == [0, 1]


def test_several_threads_can_wait_for_the_same_work():
    deferred = Deferred(lambda: time.sleep(0.05) or object())
    with limit_threads(4):
        assert len(set(map_threads(lambda _: deferred.result(), range(4)))) == 1


@pytest.mark.parametrize("threads", [2, 3])
def test_deferred_and_nested_work_keep_to_the_limit(threads):
    def spread(_=None):
        seen = map_threads(lambda _: time.sleep(0.002) or threading.get_ident(), range(8))
        return set(seen)

    others = [Deferred(spread), Deferred(spread)]
    with limit_threads(threads):
        for other in others:
            other.start()
        seen = [*map_threads(spread, range(3)), *(other.result() for other in others)]
    assert len(set().union(*seen)) <= threads


def test_started_work_runs_beside_the_caller_and_both_can_use_threads():
    begun, finish = threading.Event(), threading.Event()

    def work():
        begun.set()
        return finish.wait(10) and map_threads(abs, [-1, -2])

    deferred = Deferred(work)
    with limit_threads(2):
        deferred.start()
        assert begun.wait(10)
        assert map_threads(abs, [-3, -4]) == [3, 4]
    finish.set()
    assert deferred.result() == [1, 2]


@pytest.mark.parametrize("threads", [1, 2])
def test_the_error_of_deferred_work_reaches_the_caller(threads):
    deferred = Deferred(lambda: 1 / 0)
    with limit_threads(threads):
        deferred.start()
    with pytest.raises(ZeroDivisionError):
        deferred.result()
