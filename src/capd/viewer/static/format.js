// Numbers and times, as people read them.

// It rounds a half as the command line does.
const THREE_PLACES = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 3,
  maximumFractionDigits: 3,
  roundingMode: "halfEven",
});

export function score(value) {
  if (typeof value !== "number") return "–";
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 5e-4)) return value.toExponential(2);
  return size >= 1000 ? value.toFixed(1) : THREE_PLACES.format(value);
}

export function count(value) {
  return value == null ? "–" : value.toLocaleString("en-US", { maximumFractionDigits: 1 });
}

export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function seconds(value) {
  if (value == null) return "–";
  if (value < 0.0005) return "<1 ms";
  if (value < 0.9995) return `${Math.round(value * 1000)} ms`;
  if (value < 59.95) return `${value.toFixed(1)} s`;
  const whole = Math.round(value);
  return `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

/** A moment in an episode, such as 1:02.5. */
export function clock(value) {
  const tenths = Math.floor(value * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export function date(text) {
  const moment = new Date(text);
  if (Number.isNaN(moment.getTime())) return text;
  return moment.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** A reward's colour. Outside 0 to 1 nothing says what is good, so it has none. */
export function tone(reward) {
  if (reward == null) return "error";
  if (reward < 0 || reward > 1) return "plain";
  return reward === 1 ? "good" : reward === 0 ? "bad" : "partial";
}
