// The key to the timeline's marks, and how the episode went for each policy.

import { box, line, mark, ROLES, swatch } from "./chart.js";
import { byId, fill, html } from "./dom.js";
import { number, plural, shorten } from "./words.js";

const entry = (shapes, ...words) => html("span", {}, swatch(shapes), words);

export function drawOutcomes({ runs, counts, intrusion_start: start, recorded_stops: recorded }) {
  fill(
    byId("legend"),
    start !== null && entry([box(4, 3, 16, 14, "intrusion-band"), line(4, 3, 4, 17, "intrusion-edge")], "intrusion"),
    runs.length > 0 && entry(mark(11, 10, "ours"), "the policy stops"),
    Boolean(runs[0]?.thresholds) && entry(line(0, 10, 22, 10, "threshold in-force"), "threshold"),
    recorded.length > 0 && entry(mark(11, 10, "recorded"), "stop taken in the lab"),
    counts.some((values) => values.includes(-1)) && entry(box(4, 3, 16, 14, "missing"), "missing"),
  );
  const outcome = (run, at) =>
    entry(
      [line(0, 10, 22, 10, `curve ${ROLES[at]}`), mark(11, 10, ROLES[at])],
      html("b", {}, `${shorten(run.label, 32)}:`),
      summary(run, start).filter(Boolean).join(" · "),
    );
  fill(byId("outcomes"), runs.map(outcome));
}

const summary = ({ stops, false_stops: mistaken, delay, reward }, start) => [
  plural(stops.length, "stop"),
  (reward || mistaken) && `${number(mistaken)} false`,
  delay === null ? start !== null && "no stop in the intrusion" : `first stop ${plural(delay, "step")} into the intrusion`,
  reward && `reward ${number(reward.at(-1), 1)}`,
];
