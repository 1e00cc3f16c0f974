// The position is in the URL's fragment, so that Back and reload keep it.
// Keys: cluster (whose tracks are open), group (the current row), frame, box, order.

export function getRoute() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** Merge `changes` into the route; undefined removes a key. `isNewEntry` adds a history entry. */
export function updateRoute(changes, isNewEntry = false) {
  const entries = Object.entries({ ...getRoute(), ...changes }).filter(([, value]) => value !== undefined);
  const fragment = `#${new URLSearchParams(entries)}`;
  if (fragment !== location.hash) history[isNewEntry ? "pushState" : "replaceState"](null, "", fragment);
}
