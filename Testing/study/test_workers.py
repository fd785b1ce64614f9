import os

from lobemr.jobs.pool import answers


def test_a_worker_that_dies_costs_only_its_own_job():
    jobs = ["1 + 1", "__import__('os')._exit(1)", "2 + 2", "3 + 3"]
    assert dict(answers(eval, jobs, workers=2)) == dict(zip(jobs, [2, None, 4, 6], strict=True))


def test_workers_are_as_many_as_asked_for_and_are_used_again():
    jobs = ["__import__('os').getpid()"] * 6
    assert len({pid for _, pid in answers(eval, jobs, workers=2)}) == 2


def test_workers_get_one_blas_thread_and_the_caller_keeps_its_own(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    job = "__import__('os').environ.get('OPENBLAS_NUM_THREADS')"
    assert dict(answers(eval, [job], workers=1)) == {job: "1"}
    assert "OPENBLAS_NUM_THREADS" not in os.environ
