// Turns a MiniWoB++ page, which deals problem after problem against a clock, into one episode.
function playOnce(seed, mode) {
  const style = document.head.appendChild(document.createElement("style"));
  style.textContent = "#reward-display, #click-canvas { display: none } html { overflow: hidden }";
  core.countdownTimer = () => {};

  core.endEpisode = (reward, _scaledByTime, reason) => {
    core.endEpisode = () => {};
    // Synchronous, so the result is kept before the action that caused it returns.
    const report = new XMLHttpRequest();
    report.open("POST", "/result", false);
    report.send(JSON.stringify({ reward, reason }));
    core.cover_div.onclick = null;
    core.cover_div.textContent = "Finished";
    core.cover_div.style.display = "block";
  };

  // This runs after the page's own onload.
  addEventListener("load", () => {
    Math.seedrandom(seed);
    core.setDataMode(mode);
    core.startEpisodeReal();
    clearTimeout(core.EP_TIMER);
    // These are plain spans, which an accessibility snapshot would give no reference.
    for (const link of document.querySelectorAll("span.alink")) link.setAttribute("role", "link");
  });
}
