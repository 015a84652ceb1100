// Where the user is. The browser keeps it for each tab, so that a reload comes back to it.

const START = {
  source: null, // null: the server's first
  episode: null, // null: the first, or a lab's newest
  row: null, // null: the first stop, or a lab's newest row
  span: null, // rows on screen; null: all
  policy: null,
  rival: null,
  thresholds: null, // dragged ones, in place of the policy's own
  changes: {}, // to the model
  afresh: null, // after a false stop in a recording; null: as suits the source
  logOdds: false,
  theme: null, // null: the system's
};

// The address holds this start's token, so a place from an earlier start, with other sources, is not taken up.
const KEY = location.pathname;

export const place = { ...START, ...JSON.parse(sessionStorage.getItem(KEY)) };

export function remember(changes) {
  sessionStorage.setItem(KEY, JSON.stringify(Object.assign(place, changes)));
}
