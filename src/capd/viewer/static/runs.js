// The first page: every run, and the chosen ones side by side.

import { get, link, repeat } from "./api.js";
import { el, show, table } from "./dom.js";
import { count, counted, date, score, seconds } from "./format.js";
import { intervalBar, intervalText, scaleNote, scaleOf } from "./interval.js";

const COLOURS = 6;
const choices = new Map(); // by run's key, where its box has been clicked

export function runsPage(main, signal) {
  let shown = "";
  repeat(1500, signal, async () => {
    const { runs, daemon } = await get("runs", signal);
    const version = JSON.stringify(runs.map((run) => [run.key, run.version]));
    if (daemon && !runs.length && !location.hash) location.replace("#/live");
    else if (version !== shown) draw(main, runs);
    shown = version;
  });
}

function draw(main, runs) {
  if (!runs.length) {
    const advice = ["Play one with ", el("code", "capd eval"), ", and name its folder to "];
    show(main, el("h1", "Runs"), el("p.empty", "There is no run. ", advice, el("code", "capd view"), "."));
    return;
  }
  runs.forEach((run, index) => {
    run.colour = { "--run": `var(--run-${index % COLOURS})` };
    run.chosen = choices.get(run.key) ?? index < COLOURS;
  });
  const scale = scaleOf(runs.flatMap((run) => [run.overall, ...run.tasks]));
  const comparison = el("section");
  const compare = () => show(comparison, byTask(runs.filter((run) => run.chosen), scale));
  const headings = [
    el("th", { colspan: 2 }, "Run"),
    el("th.number", "Mean"),
    el("th", { colspan: 2 }, "95% interval"),
    ["Episodes", "Errors", "Steps", "Tokens", "Time"].map((name) => el("th.number", name)),
  ];
  compare();
  show(
    main,
    el("h1", "Runs"),
    runs.map((run) => run.problem && el("p.problem", run.problem)),
    table("table.runs", headings, runs.map((run) => runRow(run, scale, compare))),
    el("p.hint", scaleNote(scale), " Steps, tokens and time are an episode's, on average."),
    comparison,
  );
}

function runRow(run, scale, compare) {
  const { overall, means } = run;
  const choose = (event) => {
    choices.set(run.key, (run.chosen = event.target.checked));
    compare();
  };
  const box = { type: "checkbox", checked: run.chosen, "aria-label": `Compare ${run.key}` };
  return el(
    "tr",
    { style: run.colour },
    el("td.choice", el("input", { ...box, onchange: choose })),
    el(
      "td.run",
      el("a.name", { href: link(["run", run.key]) }, run.key),
      el("div.faint", `${run.agent} on ${run.environment} · ${date(run.created)}`),
    ),
    el("td.number.strong", score(overall.mean)),
    el("td.bar", intervalBar(overall, scale)),
    el("td.faint.range", intervalText(overall)),
    el("td.number", played(run)),
    el("td.number", errorLink(run.key, overall.errors, "", count(overall.errors)) || "0"),
    el("td.number", count(means.steps)),
    el("td.number", means.tokens ? count(Math.round(means.tokens)) : "–"),
    el("td.number", seconds(means.seconds)),
  );
}

export function played({ overall, planned }) {
  if (overall.episodes >= planned) return count(planned);
  const progress = el("progress", { value: overall.episodes, max: planned });
  return [`${count(overall.episodes)} of ${count(planned)}`, progress];
}

function byTask(runs, scale) {
  if (!runs.length) return el("p.empty", "Tick a run to see its tasks.");
  const scores = runs.map((run) => new Map(run.tasks.map((task) => [task.name, task])));
  const names = [...new Set(scores.flatMap((tasks) => [...tasks.keys()]))];
  const headings = runs.map((run) => el("th", { style: run.colour }, el("i.dot"), run.key));
  const rows = names.map((name) =>
    el("tr", el("th", name), runs.map((run, at) => taskCell(run, scores[at].get(name), scale))),
  );
  return [el("h2", "By task"), table("table.comparison", [el("th", "Task"), headings], rows)];
}

function taskCell(run, task, scale) {
  if (!task) return el("td.faint", "not in this run");
  const href = link(["run", run.key], { task: task.name });
  const errors = errorLink(run.key, task.errors, task.name, counted(task.errors, "error"));
  return el(
    "td",
    { style: run.colour },
    el(
      "div.score",
      el("a.strong", { href }, score(task.mean)),
      intervalBar(task, scale),
      el("span.faint", `n=${count(task.episodes - task.errors)}`, errors && [" ", errors]),
    ),
  );
}

function errorLink(key, errors, task, text) {
  const href = link(["run", key], { task, status: "error" });
  return errors > 0 && el("a.errors", { href }, text);
}
