"""The episodes that are still to be played. A task's row stays with the daemons that hold it."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from capd.evals.plan import Plan, Slot


@dataclass(frozen=True)
class Ticket:
    slot: Slot
    row: int
    replays: int = 0


@dataclass(eq=False, slots=True)
class _Row:
    left: int
    prepares: bool
    fresh: Iterator[Slot] | None = None
    returned: list[Ticket] = field(default_factory=list)
    holders: int = 0


class Backlog:
    def __init__(self, plan: Plan, done: Collection[str], preparing: Collection[str]) -> None:
        """`done` holds episodes' ids, and `preparing` the names of tasks that have a `prepare`."""
        self._plan = plan
        self._done = done
        whole = len(plan.seeds) * plan.group
        self._rows = [
            _Row(sum(1 for _ in self._missing(index)) if done else whole, row.task in preparing)
            for index, row in enumerate(plan.tasks)
        ]
        self._left = sum(row.left for row in self._rows)
        # These may name rows that have since run out, or found a holder. Readers drop those.
        self._free = deque(range(len(self._rows)))
        self._held: dict[Hashable, deque[int]] = defaultdict(deque)

    def __len__(self) -> int:
        return self._left

    def hold(self, holder: Hashable, rows: Iterable[int]) -> None:
        for index in rows:
            self._rows[index].holders += 1
            self._held[holder].append(index)

    def release(self, holder: Hashable) -> None:
        for index in reversed(self._held.pop(holder, ())):
            self._rows[index].holders -= 1
            self._free.appendleft(index)

    def take(self, holder: Hashable, seats: int) -> Ticket | None:
        """From a row of its own, or else a free one, or else another's. None leaves it idle."""
        if not self._left:
            return None
        index = self._own(holder)
        if index is None:
            index = self._unheld()
            if index is None and (index := self._to_share(seats)) is None:
                return None
            self.hold(holder, [index])
        row = self._rows[index]
        row.left -= 1
        self._left -= 1
        if row.returned:
            return row.returned.pop(0)
        row.fresh = row.fresh or self._missing(index)
        slot = next(row.fresh)
        if not row.left:
            row.fresh = None  # it has run out, and a run may have a million rows
        return Ticket(slot, index)

    def put_back(self, ticket: Ticket) -> None:
        row = self._rows[ticket.row]
        row.returned.append(ticket)
        row.left += 1
        self._left += 1
        self._free.appendleft(ticket.row)

    def _missing(self, index: int) -> Iterator[Slot]:
        return (slot for slot in self._plan.slots_of(index) if slot.id not in self._done)

    def _own(self, holder: Hashable) -> int | None:
        held = self._held[holder]
        while held and not self._rows[held[0]].left:
            self._rows[held.popleft()].holders -= 1
        return held[0] if held else None

    def _unheld(self) -> int | None:
        while self._free:
            row = self._rows[index := self._free.popleft()]
            if row.left and not row.holders:
                return index
        return None

    def _to_share(self, seats: int) -> int | None:
        """The row that the busiest holder would come to last."""
        offers = []
        for held in self._held.values():
            while held and not self._rows[held[-1]].left:
                self._rows[held.pop()].holders -= 1
            if held:
                last = self._rows[held[-1]]
                waiting = len(held) - 1 + last.left // last.holders
                # Preparing it again would take longer than the one round that is left.
                if not last.prepares or waiting > seats:
                    offers.append((waiting, held[-1]))
        return max(offers)[1] if offers else None
