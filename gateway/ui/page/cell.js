// The cell: its members, and whether it can lose one.

import { h } from "./dom.js";
import { count, number, size } from "./format.js";
import { ago, badge, card, facts, muted, table } from "./parts.js";
import { href } from "./route.js";

/** Sums up a status as [tone, a word or two, a sentence]. */
export function verdict(status) {
  if (!status.quorum) {
    return ["bad", "No quorum", `${status.answered_by} answers, but reaches no master. No lock is granted and nothing is written until a majority of the voters is back.`];
  }
  if (!status.healthy) return ["warn", "Degraded", `${status.problems.join("; ")}.`];
  return ["good", "Healthy", status.spare_failures > 0
    ? `It goes on serving if ${status.spare_failures === 1 ? "any one voter fails" : `any ${status.spare_failures} voters fail`}.`
    : "It stops serving if a voter fails."];
}

function tile(label, value, detail, view) {
  return h(view ? "a.tile" : "div.tile", { href: view && href(view) }, muted(label), h("strong", value), h("small", detail));
}

function tiles(s) {
  const voters = s.members.filter((m) => m.role === "voter");
  const known = (text) => (s.quorum ? text : "–");
  return h("div.tiles",
    tile("Master", s.quorum ? s.master : "None", `term ${s.term}`),
    tile("Spare failures", known(s.spare_failures), s.quorum ? `${voters.filter((m) => m.alive).length} of ${count(voters.length, "voter")} up` : count(voters.length, "voter")),
    tile("Sessions", known(number(s.sessions)), known(`${size(s.session_bytes)} of state`), "sessions"),
    tile("Locks", known(number(s.locks)), "in use", "locks"),
    tile("Stored", known(size(s.stored_bytes)), known(`${count(s.nodes, "node")}, quota ${size(s.quota_bytes)}`), "tree"));
}

function state(member, status) {
  if (!member.alive) return badge(member.role === "agent" ? "plain" : "bad", status.quorum ? "down" : "not heard from");
  return member.catching_up ? badge("warn", "catching up") : badge("good", "up");
}

const shownMembers = 200;

function members(status, q = "") {
  const rank = (m) => ["voter", "standby", "agent"].indexOf(m.role) * 2 + (m.role === "agent" && m.alive);
  const found = status.members
    .filter((m) => `${m.name} ${m.address} ${m.role}`.toLowerCase().includes(q.trim().toLowerCase()))
    .sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name, "en", { numeric: true }));
  return card(status.quorum ? "Members" : `Members, as ${status.answered_by} sees them`,
    table(found.slice(0, shownMembers),
      ["Name", (m) => [h("strong", m.name), " ", status.quorum && m.name === status.master && badge("accent", "master")]],
      ["State", (m) => state(m, status)],
      ["Role", (m) => m.role],
      ["Address", (m) => m.address, "mono"],
      ["Lag in entries", (m) => (m.lag_entries === null ? muted("–") : number(m.lag_entries)), "number"],
      ["Version", (m) => m.version ?? muted("–"), "number"]),
    found.length > shownMembers && h("div.pager", muted(`${number(found.length - shownMembers)} more; search to find one`)));
}

function verification(v) {
  if (!v) return muted("not yet");
  const odd = v.replicas.filter((r) => r.result !== "same");
  return [ago(v.time), " ", odd.length ? odd.map((r) => badge("warn", `${r.name}: ${r.result}`)) : badge("good", "all the same")];
}

export const cell = {
  title: () => "Cell",
  filters: [{ name: "q", label: "Search members" }],
  local: ["q"],
  render(status, { q }) {
    const [tone, word, sentence] = verdict(status);
    return [
      h(`section.verdict.${tone}`, h("strong", word), h("span", sentence)),
      tiles(status),
      members(status, q),
      card("About", facts(
        ["Cell", h("span.mono", status.cell_id)],
        ["Cell version", status.version ?? muted("unknown")],
        status.quorum && ["Last backup", status.last_backup ? ago(status.last_backup) : muted("none recorded")],
        status.quorum && ["Replicas compared", verification(status.verification)],
        ["Authority", h("span.mono", status.ca_fingerprint)],
        status.principal && ["Seen as", [status.principal, " ", status.admin ? badge("plain", "administrator") : muted("(only what that may read)")]])),
    ];
  },
};
