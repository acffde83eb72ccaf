// A daemon's open sessions, and one of them as it goes.

import { get, link, path, repeat } from "./api.js";
import { badge, el, show, table } from "./dom.js";
import { count } from "./format.js";
import { textBlock } from "./text.js";
import { itemView } from "./timeline.js";

const KEPT = 200; // commands, and steps

export function sessionsPage(main, signal) {
  let shown = "";
  repeat(1000, signal, async () => {
    const { daemon, sessions } = await get("live", signal);
    if (shown === (shown = JSON.stringify(sessions))) return;
    const headings = [["Session", "Task", "State"].map((name) => el("th", name))];
    headings.push(el("th.number", "Steps"), el("th", "Prompt"));
    show(
      main,
      el("h1", "Live sessions"),
      el("p.subtitle", daemon),
      sessions.length
        ? table("table", headings, sessions.map(sessionRow))
        : el("p.empty", "No session is open. One shows here as soon as it is."),
    );
  });
}

function sessionRow(session) {
  return el(
    "tr",
    el("td", el("a.name", { href: link(["live", session.id]) }, session.id)),
    el("td", session.task ?? "–", " ", el("span.faint", session.args)),
    el("td", state(session)),
    el("td.number", steps(session)),
    el("td.clipped.faint", session.prompt),
  );
}

function state(session) {
  const tone = { started: "good", failed: "bad" }[session.state] ?? "plain";
  return [badge(session.state, tone), session.limit_reached && badge(session.limit_reached, "bad")];
}

function steps({ steps: taken, max_steps: most }) {
  return count(taken) + (most ? ` of ${count(most)}` : "");
}

export function sessionPage(main, id, signal) {
  const title = el("h1", "Session");
  const status = el("p.subtitle");
  const prompt = el("div");
  const screens = el("div.screens");
  const ended = el("div");
  const running = el("div");
  const terminal = el("div.terminal", { tabindex: 0 }, ended, running);
  const activity = el("ol.timeline.inner");
  const note = el("p.hint");
  show(
    main,
    title,
    status,
    el(
      "div.columns.live",
      el("div", screens, el("h2", "Terminal"), terminal),
      el("div", prompt, el("h2", "Latest calls, newest first"), activity, note),
    ),
  );

  // Once the session has ended, the page stays as it last was.
  let over = false;
  const watch = (pause, work) =>
    repeat(pause, signal, async () => {
      try {
        return !over && (await work());
      } catch (error) {
        if (error.status !== 410) throw error;
        over = true;
        show(status, badge("ended"), " ", error.message);
        return false;
      }
    });

  watch(1000, async () => {
    const session = (await get("live", signal)).sessions.find((one) => one.id === id);
    if (!session || over) return;
    show(title, session.task ?? "Session");
    show(status, state(session), ` steps: ${steps(session)} `, session.args);
    if (session.prompt && !prompt.firstChild) {
      const text = textBlock({ style: "prose", text: session.prompt });
      show(prompt, el("div.said.given", el("div.speaker", "prompt"), text));
    }
  });

  watch(300, async () => {
    const { panes } = await get(path("live", id, "glance"), signal);
    showScreens(screens, panes.filter((pane) => pane.src));
    const commands = panes.filter((pane) => !pane.src).map(runningCommand);
    if (running.textContent !== commands.map((one) => one.textContent).join("")) {
      keepingToEnd(terminal, () => show(running, commands));
    }
  });

  let place = "";
  watch(400, async () => {
    const news = await get(`${path("live", id, "follow")}?place=${place}`, signal);
    place = news.place;
    if (news.skipped) show(note, "Earlier calls are not shown.");
    keepingToEnd(terminal, () => ended.append(...news.commands.map(endedCommand)));
    activity.prepend(...news.steps.map(briefStep).reverse());
    while (ended.children.length > KEPT) ended.firstChild.remove();
    while (activity.children.length > KEPT) activity.lastChild.remove();
  });
}

/** Without its output, which the terminal has. */
function briefStep(step) {
  const command = step.blocks.find((block) => block.style === "command")?.text.slice(0, 300);
  return itemView({ ...step, summary: command ?? step.summary, blocks: [] });
}

/** A picture keeps its element, so that it does not flicker. */
function showScreens(screens, panes) {
  for (const { capability, title, src } of panes) {
    const name = [capability, title].filter(Boolean).join(" · ");
    let figure = [...screens.children].find((one) => one.lastChild.textContent === name);
    if (!figure) {
      figure = el(title ? "figure.camera" : "figure.screen", el("img", { alt: name }));
      figure.append(el("figcaption", name));
      screens.append(figure);
    }
    if (figure.firstChild.src !== src) figure.firstChild.src = src;
  }
}

function runningCommand({ title, text }) {
  return el("div.entry.running", el("pre.command", title), el("pre", overwritten(text)));
}

function endedCommand({ blocks, badges = [], role }) {
  const line = ({ style, label, text }) =>
    el(style === "command" ? "pre.command" : label ? "pre.aside" : "pre", overwritten(text));
  const remarks = [role === "controller" && "by the controller", ...badges].filter(Boolean);
  return el(
    "div.entry",
    blocks.filter((block) => block.label !== "stdin").map(line),
    remarks.length > 0 && el("pre.aside", `[${remarks.join(", ")}]`),
  );
}

/** As a terminal shows it: a progress bar's carriage return starts its line again. */
function overwritten(text) {
  return text.split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

function keepingToEnd(box, change) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  change();
  if (atEnd) box.scrollTop = box.scrollHeight;
}
