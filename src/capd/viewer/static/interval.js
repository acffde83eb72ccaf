// A mean with its 95% interval, on a scale that all the bars of a page share.

import { el } from "./dom.js";
import { score } from "./format.js";

/** From 0 to 1, widened to hold every one of `scores`. */
export function scaleOf(scores) {
  const values = scores.flatMap((one) => one.interval ?? one.mean ?? []);
  const low = values.reduce((a, b) => Math.min(a, b), 0);
  const high = values.reduce((a, b) => Math.max(a, b), 1);
  return { low, high, share: (value) => `${(100 * (value - low)) / (high - low)}%` };
}

export function intervalText({ mean, interval }) {
  if (mean == null) return "nothing graded";
  return interval ? `${score(interval[0])} to ${score(interval[1])}` : "no interval";
}

export function intervalBar(one, scale) {
  const [low, high] = one.interval ?? [];
  const label = `mean ${score(one.mean)}, 95% interval ${intervalText(one)}`;
  return el(
    "div.interval",
    { role: "img", "aria-label": label, title: label },
    one.interval && el("i.span", { style: { "--from": scale.share(low), "--to": scale.share(high) } }),
    one.mean != null && el("i.mean", { style: { left: scale.share(one.mean) } }),
  );
}

export function scaleNote(scale) {
  return `Bars show the mean and its 95% interval, from ${score(scale.low)} to ${score(scale.high)}.
    Errors are left out of means.`;
}
