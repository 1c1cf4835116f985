import pytest

from opbench.bench.engine.tasks import Promise, Tasks


class Oracle:
    """Answers all the questions that are open at once, as the worker does with its queue."""

    def __init__(self):
        self.tasks, self.open, self.rounds = Tasks(self.answer), [], []

    def ask(self, number):
        self.open.append((number, promise := Promise()))
        return self.tasks.result(promise)

    def answer(self):
        self.rounds.append([number for number, _ in self.open])
        while self.open:
            number, promise = self.open.pop()
            self.tasks.keep(promise, 2 * number if number else ValueError("zero"))


def test_tasks_wait_together_and_give_their_results_in_order():
    oracle = Oracle()
    assert oracle.tasks.each(lambda x: oracle.ask(oracle.ask(x)), [1, 3, 5]) == [4, 12, 20]
    assert list(map(sorted, oracle.rounds)) == [[1, 3, 5], [2, 6, 10]]


def test_an_error_comes_once_the_other_tasks_have_ended():
    oracle = Oracle()
    with pytest.raises(ValueError, match="zero"):
        oracle.tasks.each(lambda x: oracle.ask(oracle.ask(x)), [0, 1])
    assert (oracle.rounds, oracle.open) == ([[0, 1], [2]], [])


def test_a_task_that_defers_goes_on_after_all_the_others_have_run():
    tasks, order = Oracle().tasks, []

    def work(number):
        order.append(number)
        tasks.defer()
        order.append(-number)

    tasks.each(work, [1, 2, 3])
    assert order == [1, 2, 3, -1, -2, -3]


def test_ctrl_c_in_a_task_reaches_the_caller_and_the_rest_can_be_cleared():
    oracle, unwound = Oracle(), []

    def work(number):
        if number == 2:
            raise KeyboardInterrupt
        try:
            oracle.ask(number)
        finally:
            unwound.append(number)

    with pytest.raises(KeyboardInterrupt):
        oracle.tasks.each(work, [1, 2, 3])
    oracle.tasks.clear()
    assert unwound == [1]
    assert oracle.tasks.each(oracle.ask, [4, 5]) == [8, 10]
