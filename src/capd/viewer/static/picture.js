// Screenshots, with marks where the agent pointed. A mark's place is a share of the picture.

import { el, svg } from "./dom.js";

export function pictureRow(pictures, source) {
  return pictures.length > 0 && el("div.pictures", pictures.map((one) => figure(one, source)));
}

function figure(picture, source) {
  const enlarge = () => {
    const dialog = el("dialog.enlarged", { onclick: () => dialog.close() }, marked(picture, source));
    dialog.addEventListener("close", () => dialog.remove());
    document.querySelector("main").append(dialog);
    dialog.showModal();
  };
  const size = picture.width && `${picture.width} × ${picture.height}`;
  return el(
    "figure",
    el("button.thumb", { onclick: enlarge, "aria-label": "Enlarge" }, marked(picture, source)),
    el("figcaption", [picture.caption, size].filter(Boolean).join(" · ")),
  );
}

function marked({ src, width, height, marks = [] }, source) {
  const size = width && height ? { width, height } : {};
  const image = el("img", { loading: "lazy", src: source(src), alt: "A picture", ...size });
  image.addEventListener("error", () => (image.alt = "This picture is missing or damaged."));
  return el("div.picture", image, marks.map(mark));
}

function mark({ kind, points }) {
  const [x, y] = points.at(-1);
  const path = points.map((point) => point.join(",")).join(" ");
  const canvas = { viewBox: "0 0 1 1", preserveAspectRatio: "none" };
  return [
    points.length > 1 && svg("svg.path", canvas, svg("polyline", { points: path })),
    el(`i.mark.${kind}`, { title: kind, style: { left: `${100 * x}%`, top: `${100 * y}%` } }),
  ];
}
