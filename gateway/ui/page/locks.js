// The list of locks, and one lock's own page.

import { h } from "./dom.js";
import { age, count, duration, instant, number } from "./format.js";
import { exactName } from "./invisible.js";
import { badge, card, empty, link, muted, nothingFound, pager, pathLink, sessionLink, table, under } from "./parts.js";
import { axisFor, coloursFor, endOf, lengthOf, reachFilter, scale, track } from "./timeline.js";

const note = (r) => r.note && h("span.note", { title: r.note }, exactName(r.note));

function mode(r) {
  if (r.broken) return badge("bad", "forced out");
  return r.limit ? `shared by ${r.limit}` : r.shared ? "shared" : "exclusive";
}

function state(lock) {
  const [first] = lock.holders;
  if (!first) return lock.delayed || lock.waiter_count > 0 ? badge("warn", "delayed") : badge("plain", "free");
  if (lock.holders.every((r) => r.broken)) return badge("bad", "forced out");
  if (!first.shared) return badge("good", "held");
  return badge("accent", first.limit ? `${lock.holder_count} of ${first.limit}` : `${number(lock.holder_count)} shared`);
}

const swatch = (lock, session) => h("i.swatch", { style: coloursFor(lock)(session) });

function holder(lock) {
  const [r] = lock.holders;
  if (!r) return lock.tenures.length > 0 && muted(`last held ${duration(Date.now() - endOf(lock.tenures.at(-1)))} ago`);
  return h("div",
    swatch(lock, r.session), link("session", { id: r.session }, r.principal), lock.holder_count > 1 && muted(` and ${number(lock.holder_count - 1)} more`),
    h("small", `for ${age(r.since)}`, r.note && " · ", note(r)));
}

function queue({ waiters, waiter_count: waiting }) {
  return waiting > 0 && h("div", `${number(waiting)} waiting`, waiters.length > 0 && h("small", `next: ${waiters[0].principal}`));
}

export function lockTable(items, back) {
  const axis = axisFor(items, back);
  return table(items,
    ["Lock", (l) => pathLink("lock", l.path)],
    ["State", state],
    ["Holder", holder],
    ["Queue", queue],
    [scale(axis), (l) => track(l, l.tenures, axis), "timeline"]);
}

export const locks = {
  title: () => "Locks",
  filters: [{ name: "q", label: "Search paths, holders and notes" }, reachFilter],
  local: ["back"],
  render(list, { q, back }) {
    if (list.total === 0) return card(null, empty("No lock has been taken", "Try ", h("code", "chubby lock /jobs/report sleep 60")));
    return card(null, list.found === 0 ? nothingFound(q) : [lockTable(list.items, back), pager(list)]);
  },
};

const who = [
  ["Session", (r) => sessionLink(r.session)],
  ["Principal", (r) => r.principal],
  ["Process", (r) => [r.host, muted(` pid ${r.pid}`)]],
];

function requests(title, shown, total, first, none) {
  return card(title,
    total === 0 ? empty(none) : table(shown, first, ...who, ["Mode", mode], ["For", (r) => age(r.since), "number"], ["Note", (r) => exactName(r.note ?? ""), "mono"]),
    total > shown.length && h("div.pager", muted(`and ${number(total - shown.length)} more`)));
}

const shownLanes = 12;

// One process can have several sessions.
const laneLabel = (t) => h("span", t.principal, muted(` pid ${t.pid}, `), link("session", { id: t.session }, `session ${t.session}`));

function lanes(lock, back) {
  const axis = axisFor([lock], back);
  const bySession = new Map();
  for (const t of lock.tenures.filter((t) => endOf(t) >= axis.from).reverse()) {
    bySession.set(t.session, [t, ...(bySession.get(t.session) ?? [])]);
  }
  if (bySession.size === 0) return empty("Nobody has held it in this time");
  const all = [...bySession.values()];
  const others = all.slice(shownLanes);
  return h("div.lanes",
    all.slice(0, shownLanes).map((held) => [laneLabel(held[0]), track(lock, held, axis)]),
    others.length > 0 && [muted(count(others.length, "other")), track(lock, others.flat(), axis)],
    h("span"), scale(axis));
}

export const lock = {
  title: ({ path }) => under("locks", "Locks", h("span.path", exactName(path))),
  filters: [reachFilter],
  local: ["back"],
  render(l, { back }) {
    const past = l.tenures.filter((t) => t.to).reverse();
    return [
      requests(["Holders ", state(l)], l.holders, l.holder_count, ["Token", (r) => r.token], "Nobody holds this lock"),
      requests("Queue", l.waiters, l.waiter_count, ["Place", (r) => l.waiters.indexOf(r) + 1], "Nobody is waiting"),
      card("Timeline", lanes(l, back)),
      past.length > 0 && card("Earlier holders",
        table(past, ["Token", (t) => t.token], ...who,
          ["From", (t) => instant(t.from), "time"],
          ["For", lengthOf, "number"],
          ["End", (t) => [t.lost ? badge("bad", "lost") : badge("plain", "released"), " ", muted(t.detail)]]),
        h("div.pager", link("history", { path: l.path }, "All history of this path"))),
    ];
  },
};
