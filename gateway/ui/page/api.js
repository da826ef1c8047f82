// Asking `chubby ui`, with the secret from the address that it printed.

import { queryOf } from "./route.js";

/** Moves the secret from the address to this origin's storage, so that it is in no link that is copied or bookmarked. */
export function takeKey() {
  if (!location.hash.startsWith("#key=")) return;
  localStorage.setItem("key", new URLSearchParams(location.hash.slice(1)).get("key"));
  history.replaceState(null, "", "#/cell");
}

/** Returns { data } or { error: { code, message } }. Three codes are the page's own: no_key, wrong_key and no_server. */
export async function ask(name, params, signal) {
  const key = localStorage.getItem("key");
  if (!key) return { error: { code: "no_key" } };
  if (/[^ -~]/.test(key)) return { error: { code: "wrong_key" } }; // no header could carry it
  try {
    const headers = { Authorization: `Bearer ${key}` };
    // Behind a forwarded port, a request can hang for good, and the page would go on saying that all is well.
    const patience = AbortSignal.timeout(name === "cell" ? 8000 : 60_000);
    const response = await fetch(`api/${name}${queryOf(params)}`, { headers, signal: AbortSignal.any([signal ?? patience, patience]) });
    if (response.status === 401) return { error: { code: "wrong_key" } };
    return { [response.ok ? "data" : "error"]: await response.json() };
  } catch {
    return { error: { code: "no_server" } };
  }
}

/** Reports whether an error says nothing about what was asked for. */
export const isOutage = (error) => ["no_key", "wrong_key", "no_server", "unavailable", "timeout", "session_expired", "cancelled", "closed"].includes(error.code);
