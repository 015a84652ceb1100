// The belief's axis, and the thresholds on it, which the pointer and the arrow keys move.

import { box, clamp, line, linear, text } from "./chart.js";
import { fill, svg } from "./dom.js";
import { probability } from "./words.js";

const EDGE = 1e-6; // the log-odds axis ends this near to 0 and to 1
const [HANDLE_WIDTH, HANDLE_HEIGHT] = [112, 17];
const READINGS = 36; // pixels at the foot of the margin, where the beliefs are written

const logit = (belief) => Math.log(belief / (1 - belief));

export function beliefScale(logOdds, base, top) {
  if (!logOdds) return Object.assign(linear(0, 1, base, top), { base, top, ticks: [0, 0.25, 0.5, 0.75, 1], label: String });
  const y = linear(logit(EDGE), logit(1 - EDGE), base, top);
  return Object.assign((belief) => y(logit(clamp(belief, EDGE, 1 - EDGE))), {
    invert: (pixel) => 1 / (1 + Math.exp(-y.invert(pixel))),
    ticks: [0.0001, 0.01, 0.5, 0.99, 0.9999],
    label: (belief) => String(belief).slice(1),
    base,
    top,
  });
}

/** Heights for the handles: each near its own threshold, and apart from the others as far as there is room. */
function spread(wanted, top, bottom) {
  const pitch = Math.min(HANDLE_HEIGHT + 2, (bottom - top) / wanted.length);
  const heights = [];
  let free = top;
  for (const [rank, at] of [...wanted.keys()].sort((a, b) => wanted[a] - wanted[b]).entries()) {
    heights[at] = clamp(wanted[at], free, bottom - pitch * (wanted.length - 1 - rank));
    free = heights[at] + pitch;
  }
  return heights;
}

const node = svg("g");
let shown = { thresholds: [], y: null };
let report = null;

function moveTo(index, pixel) {
  const { thresholds, y } = shown;
  const belief = y.invert(clamp(pixel, y.top, y.base));
  report(thresholds.with(index, Number(probability(belief))));
}

function handle(index) {
  const made = svg("g", { class: "handle", role: "slider", tabindex: 0, "aria-valuemin": 0, "aria-valuemax": 1 });
  let offset = 0;
  made.addEventListener("pointerdown", (event) => {
    event.stopPropagation();
    offset = shown.y(shown.thresholds[index]) - event.clientY;
    made.setPointerCapture(event.pointerId);
  });
  made.addEventListener("pointermove", (event) => {
    if (made.hasPointerCapture(event.pointerId)) moveTo(index, event.clientY + offset);
  });
  made.addEventListener("keydown", (event) => {
    const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    moveTo(index, shown.y(shown.thresholds[index]) + (direction * (shown.y.base - shown.y.top)) / 100);
  });
  return made;
}

/** The handles outlive a redraw, so that one keeps the pointer and the focus while the episode changes under it. */
function draw(thresholds, y, left, right) {
  shown = { thresholds, y };
  if (node.children.length !== thresholds.length) fill(node, thresholds.map((_, index) => handle(index)));
  const heights = spread(thresholds.map((threshold) => y(threshold)), y?.top, y?.base - READINGS);
  thresholds.forEach((threshold, index) => {
    const [level, middle, stop] = [y(threshold), heights[index], thresholds.length - index];
    const made = node.children[index];
    made.setAttribute("aria-label", `Threshold of stop ${stop}`);
    made.setAttribute("aria-valuenow", threshold);
    fill(
      made,
      svg("title", {}, `Drag to change the belief at which stop ${stop} is taken`),
      line(left, level, right, level, "threshold"),
      line(left, level, right, level, "grip"),
      line(right, level, right + 12, middle, "wire"),
      box(right + 12, middle - HANDLE_HEIGHT / 2, HANDLE_WIDTH, HANDLE_HEIGHT, "", 5),
      text(right + 12 + HANDLE_WIDTH / 2, middle + 4, "middle", `↕ stop ${stop}: ${probability(threshold)}`),
    );
  });
}

export const thresholdLayer = { node, draw, onMove: (listener) => (report = listener) };
