"""A pool of one simulated core."""

import math

import pytest

from opbench.bench.engine.estimator import Question
from opbench.bench.engine.pool import Pool
from opbench.bench.engine.watch import Patience
from opbench.bench.host import topology
from support.simulated_host import BUSY, QUIET, Program, SimulatedHost

ITEMS = range(1, 301)


class Client:
    """An item is a number, and its program takes that many cycles."""

    def __init__(self, neighbour):
        host = SimulatedHost(neighbour)
        host.most_programs = 48
        self.engine, self.events = host.engine, []
        self.under_way = self.most_under_way = 0

    def work(self, item):
        self.events.append(("work", item))
        self.under_way += 1
        self.most_under_way = max(self.most_under_way, self.under_way)
        timing = self.engine.time(Program(item), 1, False, Question())
        self.under_way -= 1
        return timing

    def prepare(self, item):
        self.events.append(("prepare", item))

    def move_to(self, cpu):
        pass

    def rest(self):
        pass


def mapped(client):
    pool = Pool(client, None, [topology.default_cpu()])
    return dict(result for results in pool.map(ITEMS, Patience(math.inf), 1) for result in results)


def busy_at_first(visit):
    return BUSY if visit < 4000 else QUIET


@pytest.mark.parametrize("neighbour", [lambda _: QUIET, busy_at_first])
def test_each_item_gets_its_own_result_and_only_so_many_are_under_way(neighbour):
    client = Client(neighbour)
    results = mapped(client)
    assert [results[index].cycles for index in range(len(ITEMS))] == pytest.approx(list(ITEMS), rel=0.03)
    assert client.most_under_way <= 48


def test_time_beside_a_neighbour_goes_to_preparing_items_before_they_are_worked_on():
    client = Client(lambda _: QUIET if ("prepare", ITEMS[-1]) in client.events else BUSY)
    mapped(client)
    prepared = [item for event, item in client.events if event == "prepare"]
    assert len(prepared) == len(set(prepared)) > len(ITEMS) / 2
    assert all(client.events.index(("prepare", x)) < client.events.index(("work", x)) for x in prepared)
