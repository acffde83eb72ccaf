// One episode: its timeline, beside its grade.

import { badge, el } from "./dom.js";
import { count, date, score, seconds, tone } from "./format.js";
import { robotViews } from "./robot.js";
import { textBlock } from "./text.js";
import { timelineView } from "./timeline.js";

/** `source` gives a picture's or a film's URL. `served` has links, and is null in an export. */
export function episodeView(episode, source, served) {
  const about = [`${episode.agent} on ${episode.environment}`, `seed ${episode.seed}`];
  return el(
    "article",
    el(
      "div.heading",
      el(
        "div",
        el("h1", episode.task),
        el("p.subtitle", [...about, `attempt ${episode.attempt}`].join(" · ")),
      ),
      served && el("a.button", { href: served.file, download: true }, "Export as HTML"),
    ),
    el(
      "div.columns",
      el("div", robotViews(episode, source, served), timelineView(episode.timeline, source)),
      el("aside", gradeCard(episode), factsCard(episode), served && groupCard(episode, served)),
    ),
  );
}

function gradeCard(episode) {
  if (episode.reward == null) {
    return el(
      "section.card.grade.error",
      el("h2", "Not graded"),
      el("div.value", "Error"),
      textBlock({ style: "error", text: episode.error ?? "" }),
      el("p.hint", "It is in no mean, and is played again when the run is resumed."),
    );
  }
  return el(
    `section.card.grade.${tone(episode.reward)}`,
    el("h2", episode.graded_by === "operator" ? "Reward, with a person's verdict" : "Reward"),
    el("div.value", score(episode.reward)),
    episode.reason.map(textBlock),
    episode.parts.length > 0 && el("ul.parts", episode.parts.map(partRow)),
  );
}

function partRow(part) {
  const share = `${100 * Math.max(0, Math.min(1, Number(part.score)))}%`;
  return el(
    `li.${tone(part.score)}`,
    el(
      "div.part",
      el("span.name", part.name),
      part.precondition ? badge("precondition") : el("span.faint", `weight ${part.weight}`),
      el("span.strong", score(part.score)),
    ),
    el("div.meter", el("i", { style: { width: share } })),
    part.reason && textBlock({ style: "prose", text: part.reason }),
  );
}

function factsCard(episode) {
  const tokens = `${count(episode.input_tokens)} in, ${count(episode.output_tokens)} out`;
  const facts = {
    Stopped: [episode.stop_reason, episode.stop_detail].filter(Boolean).join(": "),
    Steps: count(episode.steps),
    Tokens: episode.tokens > 0 && tokens,
    Time: seconds(episode.seconds),
    Advantage: episode.group.length > 1 && episode.advantage != null && score(episode.advantage),
    Arguments: episode.args && el("code", episode.args),
    Daemon: episode.daemon,
    Started: date(episode.started),
    Episode: episode.id,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return el("dl.card.facts", known.map(([name, value]) => [el("dt", name), el("dd", value)]));
}

function groupCard({ id, group }, served) {
  const attempt = (other) =>
    el(
      `a.badge.${tone(other.reward)}`,
      {
        href: served.sibling(other.id),
        title: `Attempt ${other.attempt}`,
        "aria-current": other.id === id && "page",
      },
      other.reward == null ? "error" : score(other.reward),
    );
  return (
    group.length > 1 &&
    el("section.card", el("h2", "Attempts at this scene"), el("div.attempts", group.map(attempt)))
  );
}
