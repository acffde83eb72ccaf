// An episode's messages and steps, in order.

import { badge, el, folded } from "./dom.js";
import { clock, count, counted, seconds } from "./format.js";
import { pictureRow } from "./picture.js";
import { textBlock } from "./text.js";

const AT_ONCE = 200;

export function timelineView(items, source) {
  const shown = items.filter((item) => !item.minor || item.failed);
  if (!shown.length) return el("p.empty", "Its trace holds nothing: it ended before it began.");
  const list = el("ol.timeline");
  const more = el("button");
  const extend = () => {
    const next = shown.slice(list.children.length, list.children.length + AT_ONCE);
    list.append(...next.map((item) => itemView(item, source)));
    const left = shown.length - list.children.length;
    more.textContent = `Show more (${count(left)} left)`;
    more.hidden = left === 0;
  };
  more.addEventListener("click", extend);
  extend();
  return [list, more];
}

export function itemView(item, source) {
  const view = { message, phase }[item.kind] ?? step;
  return el(
    `li.${item.kind}${item.failed ? ".failed" : ""}`,
    el("time", typeof item.time === "number" && clock(item.time)),
    view(item, source),
  );
}

function message(item, source) {
  const side = ["assistant", "answer"].includes(item.role) ? "own" : "given";
  return el(
    `div.said.${side}`,
    el("div.speaker", item.role),
    item.blocks.map(textBlock),
    pictureRow(item.pictures, source),
  );
}

function phase(item, source) {
  const summary = [item.title, counted(item.calls ?? 0, "call"), seconds(item.duration)];
  const inside = () => [innerSteps(item, source), fields(item)];
  return el("div", folded("details.more", summary.join(" · "), inside), item.blocks.map(textBlock));
}

function step(item, source) {
  const details = el("div.details", { hidden: true });
  const toggle = el("button.link", { "aria-expanded": "false" }, "details");
  toggle.addEventListener("click", () => {
    if (!details.firstChild) details.append(el("div", innerSteps(item, source), fields(item)));
    details.hidden = !details.hidden;
    toggle.setAttribute("aria-expanded", !details.hidden);
  });
  const by = item.role !== "agent" && item.role;
  return el(
    "div.card",
    el(
      "div.head",
      el("span.title", item.title),
      el("span.summary", item.summary),
      (item.badges ?? []).map((text) => badge(text, item.failed ? "bad" : "plain")),
      el(
        "span.faint.aside",
        [by, item.capability, item.duration > 0 && seconds(item.duration)]
          .filter(Boolean)
          .join(" · "),
      ),
      item.fields && toggle,
    ),
    item.blocks.map(textBlock),
    pictureRow(item.pictures ?? [], source),
    details,
  );
}

function innerSteps({ inner, calls }, source) {
  if (!inner) return null;
  return [
    el("ol.timeline.inner", inner.map((one) => itemView(one, source))),
    calls > inner.length && el("p.hint", `These are the first ${inner.length} of ${count(calls)}.`),
  ];
}

function fields(item) {
  return textBlock({ style: "code", label: "in the trace", text: item.fields });
}
