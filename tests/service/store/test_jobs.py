import time

from testkit.harness.farm import until
from tilesat.service.store.jobs import NewJob


def jobs(*ids):
    return [NewJob(job, f"label {job}", job.encode()) for job in ids]


def test_jobs_are_accepted_all_or_none_and_claimed_in_order(new_store):
    queue = new_store().jobs
    assert queue.add(jobs("z"), 3) and queue.add(jobs("a"), 3)
    assert not queue.add(jobs("c", "d"), 3)
    assert queue.get(["c", "d"], outcomes=True) == [None, None]
    assert queue.claim(60) == ("z", "label z", 1, b"z")
    assert queue.claim(60).id == "a"
    assert queue.claim(60) is None
    assert queue.trim() == 2


def test_a_job_falls_due_again_unless_its_lease_is_renewed(new_store):
    queue = new_store().jobs
    queue.add(jobs("a"), 9)
    queue.claim(0.01)
    assert until(lambda: queue.claim(0.01)).attempts == 2
    queue.renew(["a"], 60)
    time.sleep(0.02)
    assert queue.claim(60) is None


def test_the_first_outcome_stands_and_a_finished_job_is_never_due(new_store):
    queue = new_store().jobs
    queue.add(jobs("a"), 9)
    queue.finish("a", "cancelled", b"first")
    queue.finish("a", "done", b"second")
    queue.renew(["a"], 0)
    assert queue.claim(60) is None
    assert queue.get(["a"], outcomes=True) == [("label a", 0, "cancelled", b"first")]


def test_only_finished_jobs_expire(new_store):
    queue = new_store(job_days=0.01 / 86_400).jobs
    queue.add(jobs("a", "b"), 9)
    queue.finish("a", "done", b"")
    time.sleep(0.02)
    assert queue.trim() == 1
    assert [job and job.state for job in queue.get(["a", "b"], outcomes=False)] == [None, "queued"]


def test_owners_take_turns_and_each_has_a_limit_of_its_own(new_store):
    queue = new_store().jobs
    assert queue.add(jobs("a1", "a2", "a3", "a4", "a5"), 5, "a")
    assert not queue.add(jobs("a6"), 5, "a")
    assert queue.claim(60).id == "a1"
    assert queue.add(jobs("b1", "b2"), 5, "b")
    order = [queue.claim(60).id for _ in range(6)]
    assert (order[0], set(order[1:3]), set(order[3:5])) == ("a2", {"a3", "b1"}, {"a4", "b2"})
    queue.finish("a1", "done", b"")
    assert queue.add(jobs("a6"), 5, "a")
