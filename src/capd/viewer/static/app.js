// Chooses the page from the address's fragment.

import { complain, get, link, path, repeat } from "./api.js";
import { el, show } from "./dom.js";
import { episodeView } from "./episode.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { sessionPage, sessionsPage } from "./live.js";

let leaving = new AbortController();
let filters = {}; // each run's last query, so that the way back from an episode keeps it

function route() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [where, search] = location.hash.slice(2).split("?");
  const [section, key, id] = where.split("/").map(decoded);
  const query = Object.fromEntries(new URLSearchParams(search));
  const main = document.querySelector("main");
  show(main);
  complain("");
  scrollTo(0, 0);

  if (section === "run" && id) {
    trail(["Runs", "#/"], [key, link(["run", key], filters[key])], [id]);
    episodePage(main, key, id, signal);
  } else if (section === "run" && key) {
    trail(["Runs", "#/"], [key]);
    filters = { ...filters, [key]: query };
    runPage(main, key, query, signal);
  } else if (section === "live" && key) {
    trail(["Live sessions", "#/live"], [key]);
    sessionPage(main, key, signal);
  } else if (section === "live") {
    trail(["Live sessions"]);
    sessionsPage(main, signal);
  } else {
    trail(["Runs"]);
    runsPage(main, signal);
  }
}

function episodePage(main, key, id, signal) {
  const address = path("runs", key, "episodes", id);
  repeat(0, signal, async () => {
    const episode = await get(address, signal);
    const served = {
      sibling: (other) => link(["run", key, other]),
      file: `api/${address}/export`,
      async film(robot) {
        await get(`${address}/film?${new URLSearchParams({ robot })}`, signal, "POST");
        episodePage(main, key, id, signal);
      },
    };
    show(main, episodeView(episode, (source) => source, served));
    return false;
  });
}

function trail(...stops) {
  const links = stops.map(([text, href]) => (href ? el("a", { href }, text) : el("span", text)));
  show(document.getElementById("trail"), links);
  document.title = `${stops.at(-1)[0]} · capd`;
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

addEventListener("hashchange", route);
route();

const always = new AbortController().signal;
repeat(0, always, async () => {
  document.getElementById("live-link").hidden = !(await get("daemon", always)).url;
  return false;
});
