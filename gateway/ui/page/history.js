// The history: who did what, the latest first.

import { h } from "./dom.js";
import { duration, instant } from "./format.js";
import { exactName } from "./invisible.js";
import { badge, card, empty, link, muted, pageLink, pathLink, sessionLink, table } from "./parts.js";
import { hrefWith } from "./route.js";

const ofLocks = ["locked", "released", "lost", "force-released"];
const failures = ["lost", "session-ended", "force-released", "expiry-ordered"];
const routine = ["released", "written", "replaced", "created", "session-closed"];

function tone(action) {
  if (failures.includes(action)) return "bad";
  return { locked: "good", deleted: "warn" }[action] ?? (routine.includes(action) ? "plain" : "accent");
}

function detail(r) {
  return [r.token && `token ${r.token}`, r.generation && `generation ${r.generation}`, r.lasted_ms && `after ${duration(r.lasted_ms)}`, r.detail]
    .filter(Boolean).join(", ");
}

export const recordTable = (records) => table(records,
  ["Time", (r) => h("span", { title: r.time }, instant(r.time)), "time"],
  ["Action", (r) => badge(tone(r.action), r.action)],
  ["Path", (r) => r.path && pathLink(ofLocks.includes(r.action) ? "lock" : "tree", r.path)],
  ["Principal", (r) => r.principal && link("history", { principal: r.principal }, r.principal)],
  ["Session", (r) => r.session && sessionLink(r.session)],
  ["Detail", (r) => detail(r) && muted(detail(r))]);

/** Shows the filters that links have set, each with a way to take it off. */
function chips(params) {
  const set = ["path", "principal", "session"].filter((name) => params[name]);
  return set.length > 0 && h("div.chips", set.map((name) =>
    h("a.button", { href: hrefWith({ [name]: "", before: "" }), title: "Remove this filter" }, muted(`${name} `), exactName(params[name]), " ×")));
}

export const history = {
  title: () => "History",
  filters: [
    { name: "q", label: "Search paths, principals and details" },
    {
      name: "action",
      label: "Actions",
      options: [["", "All actions"], [ofLocks.join(), "Locks"], ["created,written,replaced,deleted", "Files"], ["deleted", "Deletions"], [failures.join(), "Failures"]],
    },
    { name: "since", label: "Since", options: [["", "Any time"], ["1h", "Last hour"], ["24h", "Last day"], ["7d", "Last week"]] },
  ],
  render: ({ records, earlier, dropped_until: dropped }, params) => [
    chips(params),
    card(null,
      records.length > 0 ? recordTable(records) : empty(earlier ? "Nothing matches among these records" : "No record matches", earlier ? "There are earlier ones." : []),
      (earlier > 0 || params.before || dropped) && h("div.pager",
        muted(dropped && `Some records up to ${instant(dropped)} have been dropped to make room.`),
        pageLink("prev", "Latest", params.before && { before: "" }),
        pageLink("next", "Earlier", earlier > 0 && { before: earlier }))),
  ],
};
