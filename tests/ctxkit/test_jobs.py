from datetime import timedelta

import pytest
from django.utils import timezone

from ctxkit import jobs
from ctxkit.errors import Refused
from ctxkit.models import Cancelled, Job

pytestmark = pytest.mark.django_db


@pytest.fixture
def work(monkeypatch):
    monkeypatch.setattr(jobs, "registry", {})
    return jobs.work("test")


def raising(error):
    def run(job):
        raise error

    return run


def test_a_job_keeps_what_its_work_returns(work):
    job = work(lambda job: job.arguments["n"] * 2).enqueue("a", n=21)
    jobs.run_next(jobs.SLOW)
    job.refresh_from_db()
    assert (job.state, job.result) == ("done", 42)


def test_two_triggers_make_one_job_until_it_has_ended(work):
    idle = work(lambda job: None)
    first = idle.enqueue("a")
    assert idle.enqueue("a") == first
    jobs.run_next(jobs.SLOW)
    assert idle.enqueue("a") != first


def test_a_refusal_fails_the_job_with_its_reason(work):
    job = work(raising(Refused("No key is set."))).enqueue("a")
    jobs.run_next(jobs.SLOW)
    job.refresh_from_db()
    assert (job.state, job.error) == ("failed", "No key is set.")


def test_a_temporary_failure_is_retried_later_and_not_for_ever(work, time_machine):
    time_machine.move_to(timezone.now())
    job = work(raising(jobs.Retry("Overloaded."))).enqueue("a")
    for _ in range(jobs.MAX_ATTEMPTS):
        assert jobs.run_next(jobs.SLOW) == job
        assert jobs.run_next(jobs.SLOW) is None
        time_machine.shift(timedelta(hours=1))
    job.refresh_from_db()
    assert (job.state, job.error) == ("failed", "Overloaded.")


def test_a_dead_workers_job_is_taken_over_when_its_lease_ends(work, time_machine):
    time_machine.move_to(timezone.now())
    job = work(raising(SystemExit())).enqueue("a")
    with pytest.raises(SystemExit):
        jobs.run_next(jobs.SLOW)
    abandoned = Job.objects.get()
    work(lambda job: "finished")
    assert jobs.run_next(jobs.SLOW) is None

    time_machine.shift(30)
    jobs.run_next(jobs.SLOW)
    job.refresh_from_db()
    assert job.result == "finished"
    with pytest.raises(Cancelled):
        abandoned.report(1, 2)


def test_a_cancelled_job_stops_at_its_next_report(work):
    steps = []

    @work
    def count(job):
        for step in range(3):
            job.report(step, 3)
            steps.append(step)
            job.cancel()

    job = count.enqueue("a")
    jobs.run_next(jobs.SLOW)
    job.refresh_from_db()
    assert (job.state, steps) == ("cancelled", [0])
