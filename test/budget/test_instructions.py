"""What pglockext adds to a statement stays within the budget of docs/benchmarks.md.

Callgrind counts instructions, so the result does not depend on the machine's load.
`make test-budget` runs this, on a release build.
"""

import pytest

from harness import Cluster
from overhead import (
    ADVISORY_LOCK_BUDGET,
    BASELINE,
    OURS,
    PRELOADS,
    SETTINGS,
    SETUP,
    STATEMENT_BUDGET,
    WORKLOADS,
    advisory_locks,
    measure,
)

pytestmark = pytest.mark.timeout(1200)
LOCKS = 1000
MEASURED = [*WORKLOADS, advisory_locks(LOCKS)]


@pytest.fixture(scope="module")
def costs():
    with Cluster(SETTINGS, preload=[]) as cluster:
        cluster.psql(SETUP)
        cluster.stop()
        without, with_us = (measure(cluster, PRELOADS[it], MEASURED) for it in (BASELINE, OURS))
    return dict(zip(MEASURED, zip(without, with_us, strict=True), strict=True))


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_a_statement_stays_within_its_budget(costs, workload, capsys):
    without, with_us = costs[workload]
    added = 100 * (with_us.instructions / without.instructions - 1)
    with capsys.disabled():
        print(f"\n{workload.name}: {added:+.2f}% of a budget of {STATEMENT_BUDGET}%", end=" ")
    assert with_us.own_instructions > 0
    assert added <= STATEMENT_BUDGET
    # Zero, but for an occasional fold of the backend's cache.
    assert with_us.lwlocks < 0.01


def test_an_advisory_lock_stays_within_its_budget(costs, capsys):
    without, with_us = costs[advisory_locks(LOCKS)]
    added = (with_us.instructions - without.instructions) / LOCKS
    with capsys.disabled():
        print(f"\nadvisory lock: {added:+.0f} of a budget of {ADVISORY_LOCK_BUDGET}", end=" ")
    assert added <= ADVISORY_LOCK_BUDGET
