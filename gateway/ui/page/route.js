// All that a view shows is in the address, as #/NAME?PARAMETERS, so that any can be bookmarked.

export function currentRoute() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { name: name || "cell", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Leaves out the parameters that are empty or 0. */
export function queryOf(params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return query && `?${query.replaceAll("%2F", "/")}`;
}

export const href = (name, params = {}) => `#/${name}${queryOf(params)}`;

/** Returns the present address with some parameters changed. */
export function hrefWith(changes) {
  const { name, params } = currentRoute();
  return href(name, { ...params, ...changes });
}
