// The start of an exported file, which holds its episode and its pictures itself.

import { episodeView } from "./episode.js";

const { episode, media } = JSON.parse(document.getElementById("episode").textContent);
const source = (address) => (address.startsWith("data:") ? address : (media[address] ?? "data:,"));
document.querySelector("main").append(episodeView(episode, source, null));
