"""What a check reports."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from capd.evals.checking.trials import Broken, Case

FORMAT = 1

Kind: TypeAlias = Literal[
    "reference", "null", "random", "seed", "grader", "answer", "leak", "error"
]
ALLOWABLE = tuple(kind for kind in get_args(Kind) if kind != "error")

REMEDIES: dict[Kind, str] = {
    "reference": "Mend solve or grade, or give the task more time, steps or capabilities. If full "
    "marks are less than 1 here, say so with --full-marks.",
    "null": "Have grade ask for something that only the work brings about, and make checks that "
    "hold from the start preconditions. If idling is meant to score, say how much with --floor.",
    "random": "Have grade compare with the one right outcome, count wrong tries against the agent, "
    "or widen the choice.",
    "seed": "Draw everything from self.rng or self.seed, not from random, uuid, the clock or the "
    "order of a set, and hand the seed to pages and simulators.",
    "grader": "Have grade depend only on the world, the answer and self: draw from self.rng, set a "
    "judge's temperature to 0, and keep clocks and counters out of it.",
    "answer": "Keep the answer on self, which the agent never sees, and out of the prompt and the "
    "session's files.",
    "leak": "Keep an episode's state on self or in the session's files. Module variables, class "
    "attributes and the host's files are shared with other sessions.",
    "error": "Mend the task. An episode that raises has no grade and counts in no mean, so grade "
    "must score an empty or a wrong answer, not raise.",
}


@dataclass(frozen=True)
class Finding:
    """A fault, with the first arguments and seed that showed it."""

    kind: Kind
    task: str
    args: dict[str, Any]
    seed: int
    evidence: str
    remedy: str


@dataclass(frozen=True)
class Skip:
    """Something that was not checked."""

    kind: Kind | Literal["all"]
    task: str
    reason: str


@dataclass
class Report:
    environment: str
    tasks: list[str]
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    sessions: int = 0
    """How many it took."""

    @property
    def passed(self) -> bool:
        return not self.findings

    def _report(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "environment": self.environment,
            "passed": self.passed,
            "tasks": self.tasks,
            "findings": [vars(finding) for finding in self.findings],
            "skipped": [vars(skip) for skip in self.skipped],
            "sessions": self.sessions,
        }


@dataclass
class Ledger:
    """One task's findings: at most one of each kind."""

    task: str
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    settled: set[Kind] = field(default_factory=set)
    """The kinds that were found, or that the task allows."""

    def is_open(self, kind: Kind, *unless_found: Kind) -> bool:
        """Whether `kind` is still to be looked for."""
        found = any(finding.kind in unless_found for finding in self.findings)
        return kind not in self.settled and not found

    def find(self, kind: Kind, case: Case, evidence: str) -> None:
        if self.is_open(kind):
            self.settled.add(kind)
            finding = Finding(kind, self.task, case.row.args, case.seed, evidence, REMEDIES[kind])
            self.findings.append(finding)

    def skip(self, kind: Kind | Literal["all"], reason: str) -> None:
        if (skip := Skip(kind, self.task, reason)) not in self.skipped:
            self.skipped.append(skip)

    def allow(self, case: Case, allows: Any) -> None:
        """Takes in a task's `check_allows`."""
        if not isinstance(allows, dict) or set(allows) - set(ALLOWABLE):
            raise Broken(
                case,
                f"check_allows is {allows!r:.80}. It must map some of {', '.join(ALLOWABLE)} to "
                "the reason why each is no fault here.",
            )
        for kind in ALLOWABLE:
            if kind in allows:
                self.settled.add(kind)
                self.skip(kind, f"the task allows it: {allows[kind]}")
