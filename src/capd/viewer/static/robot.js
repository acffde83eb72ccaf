// A robot's film and its plots. One cursor runs through all of them.

import { el, show, svg } from "./dom.js";
import { counted } from "./format.js";

const WIDTH = 240;
const HEIGHT = 64;
const MARGIN = 5;
const FILM_ENDS_STILL = 0.5; // seconds for which a film holds its last frame
const DENSE = 0.2; // with fewer readings than this for each step, a line between them would mislead

export function robotViews(episode, source, served) {
  return episode.robots.map((robot, index) => {
    const film = index === 0 && episode.video && source(episode.video);
    return robotView(robot, film, index === 0 && served && filmOffer(episode, robot, served));
  });
}

function filmOffer({ film_command, film_source }, robot, served) {
  const byHand = ["To film it from a terminal, run ", el("code", film_command), " and reload."];
  if (!film_source) return el("p.hint", byHand);
  const note = el("p.hint", "This runs ", el("code", film_source), " and plays the actions again.");
  const button = el("button", { onclick: film }, "Show the video");
  async function film() {
    button.disabled = true;
    show(note, "Filming…");
    try {
      await served.film(robot.name);
    } catch (error) {
      show(note, el("span.errors", error.message), " ", byHand);
      button.disabled = false;
    }
  }
  return el("div.offer", button, note);
}

function robotView(robot, film, offer) {
  const video = film && el("video", { src: film, controls: true, muted: true, preload: "auto" });
  const rate = () => robot.rate ?? robot.steps / (video.duration - FILM_ENDS_STILL);
  const position = el("span.faint.position");
  const plots = robot.plots.map((one) => plot(one, robot.steps, seek));

  function point(step) {
    step = Math.max(0, Math.min(robot.steps, Math.round(step) || 0));
    position.textContent = `step ${step} of ${robot.steps}`;
    for (const one of plots) one.point(step);
  }
  function seek(step) {
    point(step);
    if (video && video.duration) video.currentTime = step / rate();
  }
  function follow() {
    point(video.currentTime * rate());
    if (!video.paused && video.isConnected) requestAnimationFrame(follow);
  }
  if (video) for (const event of ["play", "seeked"]) video.addEventListener(event, follow);
  point(0);

  const about = [counted(robot.steps, "step"), robot.rate && `${robot.rate} Hz`].filter(Boolean);
  return el(
    "section.card.robot",
    el(
      "div.head",
      el("span.title", robot.name),
      el("span.summary", about.join(" at ")),
      el("span.legend.target", "target"),
      el("span.legend.measured", "measured"),
      position,
    ),
    video || offer,
    el("div.plots", plots.map((one) => one.view)),
    robot.problem && el("p.hint", robot.problem),
  );
}

function plot({ name, unit, target = [], measured = [] }, steps, seek) {
  const values = [...target, ...measured].map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const span = Math.max(high - low, 0.02); // or a joint at rest would seem to shake
  const x = (step) => MARGIN + ((WIDTH - 2 * MARGIN) * step) / Math.max(steps, 1);
  const y = (value) => HEIGHT / 2 - ((HEIGHT - 2 * MARGIN) * (value - (low + high) / 2)) / span;
  const line = (kind, series) =>
    svg(`polyline.${kind}`, { points: series.map(([at, v]) => `${x(at)},${y(v)}`).join(" ") });
  const dots = (series) =>
    series.map(([at, value]) => svg("circle.measured", { cx: x(at), cy: y(value), r: 2.2 }));
  const cursor = svg("line.cursor", { y1: 0, y2: HEIGHT });
  const reading = el("span.reading");

  const scrub = (event) => {
    if (!event.buttons) return;
    const box = event.currentTarget.getBoundingClientRect();
    const across = ((event.clientX - box.left) / box.width) * WIDTH;
    seek(Math.max(0, Math.min(1, (across - MARGIN) / (WIDTH - 2 * MARGIN))) * steps);
  };
  const canvas = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `A plot of ${name}` };
  const isDense = measured.length > Math.min(DENSE * steps, 200);
  const view = el(
    "figure.plot",
    el("div.caption", el("span.name", name), reading),
    svg(
      "svg",
      { ...canvas, onpointerdown: scrub, onpointermove: scrub },
      line("target", target),
      isDense ? line("measured", measured) : dots(measured),
      cursor,
    ),
    el("figcaption", values.length > 0 && `${low.toFixed(2)} to ${high.toFixed(2)} ${unit}`),
  );

  function point(step) {
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(step));
    const series = isDense || !target.length ? measured : target;
    const [, value] = series.findLast(([at]) => at <= step) ?? series[0] ?? [];
    reading.textContent = value?.toFixed(3) ?? "";
    reading.className = `reading ${series === target ? "target" : "measured"}`;
  }
  return { view, point };
}
