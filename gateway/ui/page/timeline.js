// Bars that show who held a lock when.

import { h } from "./dom.js";
import { clock, duration, instant } from "./format.js";

const hour = 3600_000;
const reaches = { "5m": hour / 12, "1h": hour, "24h": 24 * hour, "30d": 720 * hour };
const hues = [225, 170, 35, 280, 200, 95, 320, 55];

export const reachFilter = {
  name: "back",
  label: "How far back",
  options: [["5m", "5 minutes"], ["", "1 hour"], ["24h", "24 hours"], ["30d", "30 days"]],
};

/** Returns the stretch of time to draw: back to the first hold, but no further than was asked. */
export function axisFor(locks, back) {
  const to = Date.now();
  const first = locks.flatMap((l) => l.tenures).reduce((least, t) => Math.min(least, Date.parse(t.from)), to - 10_000);
  const from = Math.max(first, to - (reaches[back] ?? hour));
  return { from, to, percent: (time) => Math.min(100, Math.max(0, (100 * (time - from)) / (to - from))) };
}

/** Gives each session of a lock a colour, in the order in which they first held it. */
export function coloursFor(lock) {
  const sessions = [...new Set(lock.tenures.map((t) => t.session))];
  return (session) => `--hue: ${hues[Math.max(0, sessions.indexOf(session)) % hues.length]}`;
}

export const endOf = (tenure) => (tenure.to ? Date.parse(tenure.to) : Date.now());

export const lengthOf = (tenure) => duration(endOf(tenure) - Date.parse(tenure.from));

const maxLevels = 4;

/** Puts shared holds that overlap above one another. */
function levelsOf(tenures) {
  const ends = Array(maxLevels).fill(0);
  return tenures.map((t, i) => {
    const free = ends.findIndex((end) => end <= Date.parse(t.from));
    const level = free < 0 ? i % maxLevels : free;
    ends[level] = Math.max(ends[level], t.to ? endOf(t) : Infinity);
    return level;
  });
}

/** Draws some of a lock's holds in one row. Hatching covers the time for which some may be missing. */
export function track(lock, tenures, axis) {
  const colour = coloursFor(lock);
  const shown = tenures.filter((t) => endOf(t) >= axis.from);
  const levels = levelsOf(shown);
  const height = 100 / (1 + Math.max(0, ...levels));
  const bars = shown.map((t, i) => {
    const [left, right] = [axis.percent(Date.parse(t.from)), axis.percent(endOf(t))];
    return h(`i.span.${t.lost ? "lost" : ""}`, {
      style: `${colour(t.session)}; left: min(${left.toFixed(2)}%, 100% - 3px); width: ${(right - left).toFixed(2)}%;
        top: ${levels[i] * height}%; height: ${height}%`,
      title: `${t.principal}, pid ${t.pid} on ${t.host}\nfrom ${instant(t.from)}, for ${lengthOf(t)}${t.lost ? `\nlost: ${t.detail}` : ""}`,
    });
  });
  const unknown = lock.known_since && h("i.unknown", { style: `width: ${axis.percent(Date.parse(lock.known_since)).toFixed(2)}%`, title: "Holds that ended here may be missing" });
  return h("div.track", { role: "img", "aria-label": `Holds in this time: ${bars.length}` }, unknown, bars);
}

export function scale({ from, to }) {
  const label = (time) => (to - from > 20 * hour ? instant(time).slice(5, 16) : clock(time));
  return h("div.scale", h("span", label(from)), h("span", label((from + to) / 2)), h("span", "now"));
}
