"""Lets the mouse choose from a <select>.

Chromium shows the list in a window of its own, which DevTools' mouse events never reach. So while
a press holds the list open, it is drawn inside the page.
"""

SCRIPT = """addEventListener("mousedown", event => {
  const select = event.composedPath()[0];
  if (select.localName != "select" || select.multiple || select.size > 1) return;
  if (getComputedStyle(select).appearance == "base-select") return;
  const sheet = new CSSStyleSheet(), root = select.getRootNode();
  const shown = "select:is(:active, :open)";
  sheet.replaceSync(`
    ${shown}, ${shown}::picker(select) { appearance: base-select !important }
    ${shown} {
      box-sizing: border-box; width: ${select.offsetWidth}px; height: ${select.offsetHeight}px;
      min-width: 0; min-height: 0; padding: 0 3px; gap: 0; border-radius: 2px;
      font: ${getComputedStyle(select).font}; align-items: center; overflow: clip; white-space: pre;
    }
    ${shown}::picker-icon, ${shown} option::checkmark { display: none }
    ${shown} option { min-height: 0; padding: 1px 4px; white-space: pre }
    ${shown} option:checked { background: Highlight; color: HighlightText }`);
  root.adoptedStyleSheets = [...root.adoptedStyleSheets, sheet];
  const watch = setInterval(() => {
    if (select.matches(shown)) return;
    clearInterval(watch);
    root.adoptedStyleSheets = root.adoptedStyleSheets.filter(other => other != sheet);
  }, 50);
}, true)"""
