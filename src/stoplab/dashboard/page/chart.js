// What the charts share: scales, axes, marks, and paths that stay small however many rows there are.

import { svg } from "./dom.js";
import { compact } from "./words.js";

export const ROLES = ["ours", "rival"]; // of the policies on show

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export function linear(low, high, from, to) {
  const slope = (to - from) / (high - low || 1);
  const scale = (value) => from + (value - low) * slope;
  scale.invert = (pixel) => low + (pixel - from) / slope;
  return scale;
}

/** About `count` round values from `low` to `high`, no closer together than `least`. */
export function ticks(low, high, count, least = 0) {
  const rough = Math.max((high - low) / count, least) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

export const line = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });

export const text = (x, y, kind, ...content) => svg("text", { x, y, class: kind }, content);

export const box = (x, y, width, height, kind, rx = 0) =>
  svg("rect", { x, y, width: Math.max(width, 0), height: Math.max(height, 0), rx, class: kind });

export const path = (d, kind) => svg("path", { d, class: kind });

export const through = (points) => points.map(([x, y], at) => `${at ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");

export const levels = (y, values, left, right, label = compact) =>
  values.map((value) => [line(left, y(value), right, y(value), "grid"), text(left - 5, y(value) + 4, "end", label(value))]);

const SHAPES = {
  ours: "m0-7l6 7-6 7-6-7z",
  rival: "m-4.5-4.5h9v9h-9z",
  optimal: "m-9 0a9 9 0 1 0 18 0a9 9 0 1 0-18 0",
  recorded: "m0-5l5 9h-10z",
};

export const mark = (x, y, role) => path(`M${x} ${y}${SHAPES[role]}`, `mark ${role}`);

export const swatch = (...shapes) => svg("svg", { width: 22, height: 20, "aria-hidden": true }, shapes);

/** Cut the rows `first` to `last` into at most `count` runs, each with its least and greatest value. NaN is skipped. */
export function buckets(values, first, last, count) {
  const size = Math.ceil((last - first + 1) / count);
  const end = Math.min(last + 1, values.length);
  const found = [];
  for (let from = first; from < end; from += size) {
    const to = Math.min(from + size, end);
    let [low, high] = [Infinity, -Infinity];
    for (let row = from; row < to; row++) {
      if (values[row] < low) low = values[row];
      if (values[row] > high) high = values[row];
    }
    if (low <= high) found.push({ from, to, low, high });
  }
  return found;
}

/** A line through the buckets that reaches every extreme, so that no spike is lost. */
export function envelope(runs, x, y) {
  const corners = ({ from, to, low, high }) =>
    (low === high ? [low] : [low, high]).map((value) => [x((from + to - 1) / 2), y(value)]);
  return through(runs.flatMap(corners));
}

/** The same, level across each bucket. */
export function staircase(runs, x, y) {
  const corners = ({ from, to, low, high }) => [[x(from - 0.5), y(low)], [x(from - 0.5), y(high)], [x(to - 0.5), y(high)]];
  return through(runs.flatMap(corners));
}

/** A bar for each bucket, from the pixel `base` to the pixel that `top` gives it. */
export function bars(runs, x, base, top, gap = 0) {
  const bar = (run) => `M${x(run.from - 0.5) + gap} ${base}V${top(run)}H${x(run.to - 0.5) - gap}V${base}z`;
  return runs.map(bar).join("");
}
