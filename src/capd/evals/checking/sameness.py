"""Whether a seed always gives one scene and, if not, whether chance or a leak is the cause."""

import asyncio

from capd.evals.checking.findings import Kind, Ledger
from capd.evals.checking.scene import Scene, fixed_difference, shown_difference
from capd.evals.checking.trials import Bench, Case

_FRESH_DAEMONS = 6
_SETTLED_SCENES = 3
_NAMED = 3


class Sameness:
    """Compares each scene of one task with the first of its case."""

    def __init__(self, bench: Bench, ledger: Ledger) -> None:
        self._bench = bench
        self._ledger = ledger
        self._first: tuple[Case, Scene] | None = None
        self._done = False

    async def compare(self, case: Case, scene: Scene) -> None:
        if any(tree.partial for tree in scene.trees.values()):
            self._ledger.skip("seed", "of its many or large files, only the newest were read")
        if self._first is None or self._first[0] != case:
            self._first = case, scene
        first = self._first[1]
        if first is scene or self._done or not self._ledger.is_open("seed"):
            return
        how = await asyncio.to_thread(fixed_difference, first, scene)
        if not how and shown_difference(first, scene):  # a page may still have been loading
            how, first, scene = await self._at_rest(case, first, scene)
        if how:
            self._done = True
            kind, cause = await self._cause(case, first, scene)
            lead = "In two sessions with this seed" if kind == "seed" else "After other sessions"
            self._ledger.find(kind, case, f"{lead}, {how}.{cause}")

    async def _at_rest(
        self, case: Case, first: Scene, scene: Scene
    ) -> tuple[str | None, Scene, Scene]:
        if self._bench.fresh:
            async with self._bench.fresh() as fresh:
                first = await fresh.scene(case, settle=True)
        else:
            first = await self._bench.scene(case, settle=True)
        self._first = case, first
        for _ in range(_SETTLED_SCENES):
            scene = await self._bench.scene(case, settle=True)
            for name in (*first.moving, *scene.moving):
                self._ledger.skip("seed", f"{name} changes by itself")
            first.moving += scene.moving
            if how := await _difference(first, scene):
                return how, first, scene
        return None, first, scene

    async def _cause(self, case: Case, one: Scene, other: Scene) -> tuple[Kind, str]:
        # These two show what this task itself changes, as opposed to those before it.
        before, after = await self._bench.scene(case), await self._bench.scene(case)
        cause = suspects(before, after) or suspects(one, other)
        if after.host_files:
            return "leak", cause
        if self._bench.fresh is None:
            return ("leak", cause) if _changed_variables(before, after) else ("seed", "")
        # What leaks through a process starts over with it, and chance does not.
        course: list[Scene] = []
        for count in range(_FRESH_DAEMONS):
            async with self._bench.fresh() as fresh:
                for index in range(_SETTLED_SCENES):
                    scene = await fresh.scene(case, settle=True)
                    if not count:
                        course.append(scene)
                    elif await _difference(course[index], scene):
                        return "seed", ""
            if count == 2 and await _difference(course[0], course[-1]):
                break
        return "leak", f" A daemon's first session always gets the same.{cause}"


def suspects(one: Scene, other: Scene) -> str:
    """Sentences on what outlives a session and has changed, or nothing."""
    variables = _changed_variables(one, other)[:_NAMED]
    files = list(dict.fromkeys([*other.host_files, *one.host_files]))[:_NAMED]
    said = f" Shared by sessions, and changed: {', '.join(variables)}." * bool(variables)
    return said + f" Task code reads and changes the host's {', '.join(files)}." * bool(files)


def _changed_variables(one: Scene, other: Scene) -> list[str]:
    return [name for name in one.shared if other.shared.get(name) not in (None, one.shared[name])]


async def _difference(one: Scene, other: Scene) -> str | None:
    return await asyncio.to_thread(fixed_difference, one, other) or shown_difference(one, other)
