import threading
from concurrent.futures import ThreadPoolExecutor

from ctxkit import jobs, tasks


def test_slow_jobs_leave_threads_for_alerts(monkeypatch, settings):
    started, may_end, ran = threading.Semaphore(0), threading.Event(), []

    def run_next(queue):
        ran.append(queue)
        if queue == jobs.SLOW:
            started.release()
            may_end.wait(60)

    monkeypatch.setattr(jobs, "run_next", run_next)
    with ThreadPoolExecutor(settings.WORKER_THREADS) as pool:
        for _ in range(settings.WORKER_THREADS):
            pool.submit(tasks.work, jobs.SLOW)
            assert started.acquire(timeout=60)
        tasks.work(jobs.SLOW)
        tasks.work(jobs.QUICK)
        may_end.set()
    assert ran == [jobs.SLOW] * settings.WORKER_THREADS + [jobs.QUICK]
