"""What `capd eval` shows: progress on stderr, and the summary."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator

from capd.cli.printing import columns, interval, number, printable
from capd.client.operator import MAKE_ROOM
from capd.core.wording import counted
from capd.evals.results import Episode, Run
from capd.evals.scores import Score

_ERRORS_SHOWN = 10


@contextlib.contextmanager
def progress(run: Run) -> Iterator[Callable[[Episode], None]]:
    """Gives the function to call as each episode ends."""
    begin = f"Resuming, with {len(run.episodes)} graded:" if run.episodes else "Playing"
    left = counted(run.planned - len(run.episodes), "episode")
    print(f"{begin} {left} into {_short_path(run)}", file=sys.stderr)
    seen: set[str] = set()
    with _bar(run) as advance:

        def on_episode(episode: Episode) -> None:
            if episode.error and episode.error not in seen and len(seen) < _ERRORS_SHOWN:
                seen.add(episode.error)
                print(f"{episode.id}: {printable(episode.error)}", file=sys.stderr)
            advance(episode)

        yield on_episode


@contextlib.contextmanager
def _bar(run: Run) -> Iterator[Callable[[Episode], None]]:
    if not sys.stderr.isatty():
        yield lambda episode: None
        return
    from rich import progress as bars
    from rich.console import Console

    graded, errors = len(run.episodes), 0
    total = sum(episode.reward or 0 for episode in run.episodes)
    with bars.Progress(
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.description}"),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
    ) as display:
        bar = display.add_task("", total=run.planned, completed=graded)

        def advance(episode: Episode) -> None:
            nonlocal graded, errors, total
            if episode.reward is None:
                errors += 1
            else:
                graded, total = graded + 1, total + episode.reward
            mean = number(total / graded if graded else None)
            display.update(bar, advance=1, description=f"mean {mean}, {counted(errors, 'error')}")

        @contextlib.contextmanager
        def hidden() -> Iterator[None]:
            display.stop()
            try:
                yield
            finally:
                display.start()

        MAKE_ROOM.set(hidden)
        yield advance


def summary_text(run: Run) -> str:
    """Plain columns, as wide as they need to be, so that it reads the same in a pipe or a log."""
    scores = list(run.summary.items())
    if len(scores) > 1:
        scores.append(("(all)", run.overall))
    rows = [["task", "episodes", "mean", "95% interval", "errors", "mean, errors as 0"]]
    rows += [_cells(name, score) for name, score in scores]
    if not run.overall.errors:
        rows = [row[:-1] for row in rows]
    title = printable(f"{run.environment}, played by {run.agent}")
    return "\n".join([title, "", *columns(rows, gap="   "), "", *_notes(run)])


def _cells(name: str, score: Score) -> list[str]:
    counts = str(score.episodes), number(score.mean), interval(score.interval), str(score.errors)
    return [printable(name), *counts, number(score.mean_with_errors)]


def _notes(run: Run) -> Iterator[str]:
    graded = [episode for episode in run.episodes if episode.status == "graded"]
    stops = Counter(str(e.stop_reason) for e in graded if e.stop_reason != "done")
    if stops:
        listed = ", ".join(f"{printable(why):.40} {times}" for why, times in stops.most_common(8))
        yield f"Graded after an early stop: {listed}"
    if mistake := next((episode for episode in graded if episode.stop_reason == "mistake"), None):
        cause = mistake.stop_detail or mistake.answer  # an agent may report its own
        yield f"First mistake: {mistake.id}: {printable(cause):.400}"
    if judged := sum(episode.graded_by == "operator" for episode in graded):
        yield f"Graded by an operator: {counted(judged, 'episode')}"
    if replayed := sum(episode.replays > 0 for episode in run.episodes):
        yield f"Played again after losing a daemon: {counted(replayed, 'episode')}"
    read = sum(episode.input_tokens for episode in run.episodes)
    written = sum(episode.output_tokens for episode in run.episodes)
    if read or written:
        yield f"Tokens: {read:,} in, {written:,} out"
    if run.isolation == "none":
        yield "Isolation: none. The agent could reach this machine, the grader included."
    elif run.isolation == "landlock":
        yield "Isolation: landlock, which is weaker than namespaces: see docs/isolation.md."
    yield f"Run folder: {_short_path(run)}"


def _short_path(run: Run) -> str:
    relative = os.path.relpath(run.folder)
    return str(run.folder) if relative.startswith("..") else relative
