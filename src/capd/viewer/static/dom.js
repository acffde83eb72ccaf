// Building elements. A string only ever becomes a text node, so nothing in a run can be markup.

/** el("a.big.red", { href, onclick }, "text", child, [children]). Empty children are skipped. */
export function el(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

export function show(parent, ...children) {
  parent.replaceChildren(...present(children));
}

export function badge(text, tone = "plain") {
  return el(`span.badge.${tone}`, text);
}

/** A <details> whose content is made when it is first opened. */
export function folded(selector, summary, make) {
  const details = el(selector, el("summary", summary));
  details.addEventListener("toggle", () => details.append(...present([make()])), { once: true });
  return details;
}

export function table(selector, headings, rows) {
  const head = el("thead", el("tr", headings));
  return el("div.card.scrolls", el(selector, head, el("tbody", rows)));
}

function fill(node, classes, rest) {
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") {
      for (const property in value) node.style.setProperty(property, value[property]);
    } else if (name.startsWith("on")) {
      node.addEventListener(name.slice(2), value);
    } else if (value !== false && value != null) {
      node.setAttribute(name, value === true ? "" : value);
    }
  }
  node.append(...present(rest));
  return node;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}
