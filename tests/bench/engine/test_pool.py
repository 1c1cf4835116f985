"""A pool of one simulated core."""

import math

import pytest

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.engine.pool import Pool, Portion
from opbench.bench.host import topology
from support.simulated_host import BUSY, QUIET, Program, SimulatedHost

ITEMS = range(1, 301)


class Client:
    """An item is a number, and its program takes that many cycles."""

    def __init__(self, neighbour):
        self.engine = SimulatedHost(neighbour).engine
        self.under_way = self.most_under_way = 0

    def work(self, item):
        self.under_way += 1
        self.most_under_way = max(self.most_under_way, self.under_way)
        timing = self.engine.time(Program(item))
        self.under_way -= 1
        return timing

    def move_to(self, cpu):
        pass

    def rest(self):
        pass


def mapped(client, apart):
    pool = Pool(client, None, [topology.default_cpu()])
    return dict(
        result
        for results in pool.map(ITEMS, TimeBudget(math.inf, apart=apart), 1, Portion(8, 40))
        for result in results
    )


def busy_at_first(visit):
    return BUSY if visit < 4000 else QUIET


@pytest.mark.parametrize("apart", [0, 0.5])
@pytest.mark.parametrize("neighbour", [lambda _: QUIET, busy_at_first])
def test_each_item_gets_its_own_result_and_only_so_many_are_under_way(neighbour, apart):
    client = Client(neighbour)
    results = mapped(client, apart)
    assert [results[index].cycles for index in range(len(ITEMS))] == pytest.approx(list(ITEMS), rel=0.03)
    assert client.most_under_way <= 48
