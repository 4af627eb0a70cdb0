"""Real processes, killed with no warning."""

import psutil
import pytest

from tests.faults import due_times
from tests.faults.deployment import Deployment, is_gone, wait_until
from tests.faults.rounds import VICTIMS, play_round

pytestmark = pytest.mark.xdist_group("faults")


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    made = Deployment(tmp_path_factory.mktemp("faults"))
    yield made
    made.close()


def test_no_write_arrives_twice_unasked_or_goes_untraced(deployment):
    happened = [word for number in range(4) for word in play_round(deployment, number)]
    assert set(happened) & set(VICTIMS), "no kill landed inside a run"


def test_no_acknowledged_trace_is_lost_while_postgresql_dies_under_load(deployment):
    replica, acknowledged = deployment.replicas[0], []
    for number in range(60):
        if number == 20:
            deployment.kill_database()
        acknowledged.append(replica.reply("execute", code=f"(await mcp.db.echo({number})).value")["traceId"])
    deployment.kill_server(0)
    deployment.start_database()
    deployment.restart_server(0)
    results = [deployment.replicas[0].reply("resume", traceId=trace_id)["result"] for trace_id in acknowledged]
    assert results == list(range(60))


def test_a_client_that_vanishes_leaves_a_resumable_run_and_no_process(deployment):
    replica, other = deployment.replicas
    deployment.log.clear()
    code = 'await mcp.mail.send("a@x"); await mcp.db.wait(1500); await mcp.mail.send("b@x"); return 1'
    replica.start_call("execute", code=code, intent="left behind")
    wait_until(lambda: "db:wait" in deployment.log.sent())
    processes = [psutil.Process(replica.process.pid), *deployment.children(0)]
    replica.close()
    wait_until(lambda: all(map(is_gone, processes)))
    deployment.restart_server(0)

    run = next(run for run in other.reply("trace")["traces"] if run["intent"] == "left behind")
    assert other.reply("resume", traceId=run["traceId"])["result"] == 1
    assert deployment.log.sent().count("mail:send") == 2


async def test_each_due_time_is_run_once_and_within_its_allowance(deployment):
    happened = await due_times.play(deployment, runs=6, routines=2, every_s=1)
    assert happened["kills"] and happened["writes"], happened
