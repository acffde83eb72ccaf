// One run: its episodes, filtered, sorted and a page at a time. The address keeps the filters.

import { complain, get, link, path, repeat } from "./api.js";
import { badge, el, show, table } from "./dom.js";
import { count, counted, date, score, seconds, tone } from "./format.js";
import { intervalText } from "./interval.js";
import { played } from "./runs.js";

const SORTED = { reward: "Reward", steps: "Steps", tokens: "Tokens", seconds: "Time" };

export function runPage(main, key, query, signal) {
  const heading = el("section");
  const list = el("section.episodes");
  let version = null;
  let latest = 0;

  async function load() {
    const mine = ++latest;
    const page = await get(`${path("runs", key, "episodes")}?${new URLSearchParams(query)}`, signal);
    if (mine === latest) show(list, episodeList(key, page, query, change));
  }

  function change(changes) {
    Object.assign(query, { page: "" }, changes);
    history.replaceState(null, "", link(["run", key], query));
    complain("");
    load().catch((error) => signal.aborted || complain(error.message));
  }

  repeat(1500, signal, async () => {
    const run = await get(path("runs", key), signal);
    if (run.version === version) return;
    show(heading, overview(run));
    if (!heading.isConnected) show(main, heading, filters(run, query, change), list);
    await load();
    version = run.version;
  });
}

function overview(run) {
  const { overall } = run;
  const about = [`${run.agent} on ${run.environment}`, run.agent_args, date(run.created)];
  const figure = (name, value, more) =>
    el("div.card.figure", el("div.faint", name), el("div.value", value), el("div.faint", more));
  return [
    el("h1", run.key),
    el("p.subtitle", [...about, `isolation: ${run.isolation}`].filter(Boolean).join(" · ")),
    run.problem && el("p.problem", run.problem),
    el(
      "div.figures",
      figure("Mean reward", score(overall.mean), `95%: ${intervalText(overall)}`),
      figure("Episodes", played(run), counted(run.tasks.length, "task")),
      figure(
        "Errors",
        count(overall.errors),
        overall.errors ? `as zeros, the mean is ${score(overall.mean_with_errors)}` : "none",
      ),
      figure("Steps an episode", count(run.means.steps), `in ${seconds(run.means.seconds)}`),
    ),
  ];
}

function filters(run, query, change) {
  const field = (label, control) => el("label", el("span", label), control);
  const changed = (event) => change({ [event.target.name]: event.target.value });
  const input = (name, more) => el("input", { name, value: query[name], oninput: changed, ...more });
  const choice = (name, options) =>
    el(
      "select",
      { name, onchange: changed },
      options.map(([value, text]) => el("option", { value, selected: value === query[name] }, text)),
    );
  const number = { type: "number", step: "any" };
  return el(
    "div.filters",
    { role: "search" },
    field("Task", choice("task", [["", "All"], ...run.tasks.map(({ name }) => [name, name])])),
    field("Outcome", choice("status", [["", "All"], ["graded", "Graded"], ["error", "Error"]])),
    field("Reward from", input("min", number)),
    field("to", input("max", number)),
    field("Search", input("text", { type: "search", placeholder: "id, error, reason or answer" })),
  );
}

function episodeList(key, { rows, total, page, pages }, query, change) {
  if (!total) return el("p.empty", "No episode matches.");
  const sorter = (name) => {
    const order = { [name]: "ascending", [`-${name}`]: "descending" }[query.sort];
    const sort = { undefined: name, ascending: `-${name}`, descending: "" }[order];
    const button = el("button.sort", { onclick: () => change({ sort }) }, SORTED[name]);
    return el("th.number", { "aria-sort": order }, button);
  };
  const turn = (text, to) =>
    el("button", { disabled: to < 1 || to > pages, onclick: () => change({ page: to }) }, text);
  const headings = [
    el("th", "Episode"),
    Object.keys(SORTED).map(sorter),
    el("th", "Stopped"),
    el("th", "Error, reason or answer"),
  ];
  return [
    el(
      "div.pager",
      el("span.total", counted(total, "episode")),
      pages > 1 && [turn("Previous", page - 1), `${page} of ${count(pages)}`, turn("Next", page + 1)],
    ),
    table("table", headings, rows.map((row) => episodeRow(key, row))),
  ];
}

function episodeRow(key, row) {
  const isError = row.reward == null;
  return el(
    "tr",
    el(
      "td.clipped.episode",
      el("a.name", { href: link(["run", key, row.id]) }, row.id),
      el("span.faint", { title: row.args }, row.args),
    ),
    el("td.number", badge(isError ? "error" : score(row.reward), tone(row.reward))),
    el("td.number", count(row.steps)),
    el("td.number", row.tokens ? count(row.tokens) : "–"),
    el("td.number", seconds(row.seconds)),
    el(row.stop_reason === "done" ? "td.faint" : "td", row.stop_reason ?? "–"),
    el(`td.clipped.${isError ? "errors" : "faint"}`, { title: row.remark }, row.remark),
  );
}
