// A block of text from a run. A long one shows its start until it is asked for.

import { el, folded } from "./dom.js";
import { counted } from "./format.js";

const FIRST_LINES = 12;
const FIRST_CHARACTERS = 1200;

export function textBlock(block) {
  if (block.folded) return folded("details.more", block.label, () => body(block));
  return el(`div.block.${block.style}`, block.label && el("div.label", block.label), body(block));
}

function body({ style, text, cut, whole }) {
  const all = text.replace(/\n$/, "");
  const lines = all.split("\n");
  const start = lines.slice(0, FIRST_LINES).join("\n").slice(0, FIRST_CHARACTERS);
  const isLong = lines.length > FIRST_LINES + 3 || all.length > FIRST_CHARACTERS * 1.5;
  const isProse = style === "prose" || style === "reasoning";
  const shown = el(isProse ? "div.text" : "pre.text", isLong ? start : all);
  if (!isLong) return shown;

  const size = lines.length > FIRST_LINES ? ` ${counted(lines.length, "line")}` : "";
  const rest = el("div.hint", { hidden: true }, cut && "It is cut here. ");
  if (whole) rest.append(el("a", { href: whole, target: "_blank" }, "Open all of it."));
  let open = false;
  const toggle = el("button.link", `Show all${size}`);
  toggle.addEventListener("click", () => {
    open = !open;
    shown.textContent = open ? all : start;
    rest.hidden = !open || !cut;
    toggle.textContent = open ? "Show less" : `Show all${size}`;
  });
  return [shown, rest, toggle];
}
