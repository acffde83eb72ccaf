"""Which daemon plays what."""

from hypothesis import given, settings
from hypothesis import strategies as st

from capd.client.records import TaskRow
from capd.evals.plan import AgentRecord, EnvironmentRecord, Plan
from capd.evals.runtimes.backlog import Backlog


def plan_of(rows, group):
    return Plan(
        capd="",
        created="",
        environment=EnvironmentRecord("e", {}, {}),
        isolation="none",
        agent=AgentRecord("a", {}),
        limits={},
        group=group,
        seeds=[0],
        tasks=[TaskRow("t", {"row": row}) for row in range(rows)],
    )


STEPS = st.lists(
    st.tuples(st.sampled_from(["take", "take", "return", "release", "hold"]), st.integers(0, 2))
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.integers(1, 4), st.booleans(), st.sets(st.integers(0, 19)), STEPS)
def test_whatever_happens_each_episode_is_dealt_once(rows, group, prepares, done, steps):
    plan = plan_of(rows, group)
    ids = [slot.id for slot in plan.slots()]
    finished = {id for index, id in enumerate(ids) if index in done}
    backlog, out = Backlog(plan, finished, {"t"} if prepares else ()), []
    for step, who in steps:
        if step == "take" and (ticket := backlog.take(who, seats=2)):
            out.append(ticket)
        elif step == "return" and out:
            backlog.put_back(out.pop(who % len(out)))
        elif step == "release":
            backlog.release(who)
        elif step == "hold":
            backlog.hold(who, [who % rows])
    while backlog:
        dealt = [ticket for who in range(3) if (ticket := backlog.take(who, seats=2))]
        assert dealt, "episodes are left, and no daemon gets one"
        out += dealt
    assert sorted([*finished, *(ticket.slot.id for ticket in out)]) == sorted(ids)


def test_one_daemon_plays_in_the_plans_order():
    plan = plan_of(3, 2)
    backlog = Backlog(plan, (), ())
    assert [backlog.take("a", 4).slot for _ in range(6)] == list(plan.slots())


def test_a_prepared_row_is_shared_only_while_more_than_a_round_is_left():
    backlog = Backlog(plan_of(1, 5), (), {"t"})
    backlog.hold("a", [0])
    assert backlog.take("b", seats=5) is None
    assert backlog.take("b", seats=4).row == 0
