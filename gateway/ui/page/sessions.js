// The list of sessions, and one session's own page.

import { h } from "./dom.js";
import { age, instant, number } from "./format.js";
import { recordTable } from "./history.js";
import { lockTable } from "./locks.js";
import { badge, card, empty, facts, link, muted, nothingFound, pager, sessionLink, table, under } from "./parts.js";

const amount = (n) => (n > 0 ? number(n) : muted("0"));

const state = (s) => (s.expiring ? badge("bad", "expiring") : s.witnessed && badge("plain", "witnessed"));

export const sessions = {
  title: () => "Sessions",
  filters: [
    { name: "q", label: "Search principals, hosts and pids" },
    { name: "sort", label: "Order", options: [["", "Oldest first"], ["newest", "Newest first"], ["holds", "Most holds"], ["waits", "Most waits"], ["files", "Most files"]] },
  ],
  render(list, { q }) {
    if (list.total === 0) return card(null, empty("No other session is open", "Only an administrator sees those of other principals."));
    return card(null, list.found === 0 ? nothingFound(q) : [
      table(list.items,
        ["Session", (s) => sessionLink(s.id)],
        ["Principal", (s) => [s.principal, " ", state(s)]],
        ["Process", (s) => [s.host, muted(` pid ${s.pid}`)]],
        ["Age", (s) => age(s.since), "number"],
        ["Lease", (s) => `${s.lease_seconds}s`, "number"],
        ["Holds", (s) => amount(s.holds), "number"],
        ["Waits", (s) => amount(s.waits), "number"],
        ["Files", (s) => amount(s.files), "number"]),
      pager(list),
    ]);
  },
};

export const session = {
  title: ({ id }) => under("sessions", "Sessions", id),
  filters: [],
  render: ({ session: s, locks, history }, { id }) => [
    card(null, !s ? empty("This session has ended, or is not yours to see") : facts(
      ["Principal", s.principal],
      ["Process", [s.host, muted(` pid ${s.pid}`)]],
      ["Opened", [instant(s.since), muted(` (${age(s.since)} ago)`)]],
      ["Lease", [`${s.lease_seconds}s `, state(s)]],
      ["Holds", amount(s.holds)],
      ["Waits", amount(s.waits)],
      ["Ephemeral files", amount(s.files)])),
    locks.length > 0 && card("Locks that it holds or awaits", lockTable(locks)),
    history.records.length > 0 && card("History", recordTable(history.records),
      history.earlier > 0 && h("div.pager", link("history", { session: id, before: history.earlier }, "Earlier records"))),
  ],
};
