// Talking to the server, and the addresses of pages.

export async function get(path, signal, method = "GET") {
  let response;
  try {
    response = await fetch(`api/${path}`, { signal, method });
  } catch (error) {
    if (signal.aborted) throw error;
    throw new Error("capd view does not answer. If it was started again, it has a new address.");
  }
  if (response.ok) return response.json();
  const text = await response.text();
  const isJson = response.headers.get("content-type") === "application/json";
  throw Object.assign(new Error(isJson ? JSON.parse(text).error : text), {
    status: response.status,
  });
}

/** Runs `work` now and after each pause, until the page is left or `work` returns false. */
export async function repeat(pause, signal, work) {
  let failed = false;
  for (let first = true; !signal.aborted; first = false) {
    try {
      if (first || !document.hidden) {
        const again = await work();
        if (failed) complain("");
        failed = false;
        if (again === false) return;
      }
    } catch (error) {
      if (signal.aborted) return;
      complain(error.message);
      failed = true;
    }
    await new Promise((resolve) => setTimeout(resolve, failed ? 2000 : pause));
  }
}

export function complain(text) {
  const trouble = document.getElementById("trouble");
  trouble.textContent = text;
  trouble.hidden = !text;
}

export function path(...parts) {
  return parts.map(encodeURIComponent).join("/");
}

export function link(parts, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${path(...parts)}${search.size ? `?${search}` : ""}`;
}
