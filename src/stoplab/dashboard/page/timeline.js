// The episode's linked panels, over one axis of steps and under one cursor.

import { bars, box, buckets, clamp, envelope, levels, line, linear, mark, path, ROLES, staircase, text, ticks } from "./chart.js";
import { byId, fill, svg } from "./dom.js";
import { beliefScale, thresholdLayer } from "./thresholds.js";
import { channelName, number, probability, shorten } from "./words.js";

const [LEFT, RIGHT, TOP, BOTTOM, TITLE] = [44, 126, 2, 22, 20]; // pixels
const LEAST_PANEL = 44;

const root = byId("timeline");
const [panelsLayer, cursorLayer, titlesLayer] = [svg("g"), svg("g"), svg("g")];
const hatch = { id: "hatch", width: 5, height: 5, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
fill(root, svg("pattern", hatch, line(2, 0, 2, 5, "hatch")), panelsLayer, cursorLayer, titlesLayer, thresholdLayer.node);

let drawn = null;

/** Call `seek` with the row under the pointer while it is held down. */
export function onSeek(seek) {
  const follow = (event) => {
    if (drawn && root.hasPointerCapture(event.pointerId)) {
      const row = Math.round(drawn.x.invert(event.clientX - root.getBoundingClientRect().left));
      seek(clamp(row, drawn.first, drawn.last));
    }
  };
  root.addEventListener("pointerdown", (event) => {
    root.setPointerCapture(event.pointerId);
    follow(event);
  });
  root.addEventListener("pointermove", follow);
}

export function drawTimeline(episode, { row, span, logOdds, thresholds }) {
  const { width, height } = root.getBoundingClientRect();
  const [first, last] = rowsInView(episode.rows, row, span);
  const key = [width, height, first, last, logOdds].join();
  if (drawn?.episode !== episode || drawn.key !== key) {
    const x = linear(first - 0.5, last + 0.5, LEFT, width - RIGHT);
    const cut = (values) => buckets(values, first, last, Math.max(1, (width - RIGHT - LEFT) / 1.5));
    drawn = { episode, key, first, last, x, cut, logOdds, right: width - RIGHT, bottom: height - BOTTOM };
    drawn.panels = stack(drawn);
    fill(panelsLayer, intrusionBand(drawn), stepAxis(drawn), drawn.panels.map((panel) => panel.shapes));
    fill(titlesLayer, drawn.panels.map(({ top, title }) => text(LEFT, top - 6, "title halo", title)));
  }
  drawCursor(drawn, row);
  const belief = drawn.panels.find((panel) => panel.beliefAxis);
  thresholdLayer.draw(thresholds ?? episode.runs[0]?.thresholds ?? [], belief?.beliefAxis, LEFT, drawn.right);
}

/** The view stays still until the cursor leaves it. */
function rowsInView(rows, row, span) {
  const count = clamp(span ?? rows, 1, Math.max(rows, 1));
  const still = drawn && drawn.last - drawn.first + 1 === count && row >= drawn.first && row <= drawn.last;
  const first = clamp(still ? drawn.first : row - Math.floor(count / 2), 0, Math.max(rows - count, 0));
  return [first, first + count - 1];
}

function stack(view) {
  const { channels, runs } = view.episode;
  const kinds = channels.map((_, channel) => [1, (frame) => countPanel(view, frame, channel)]);
  if (runs.length) {
    kinds.push([3.2, (frame) => beliefPanel(view, frame)], [0.8, (frame) => probabilityPanel(view, frame)]);
    if (runs[0].reward) kinds.push([1.2, (frame) => rewardPanel(view, frame)]);
  }
  const weight = kinds.reduce((sum, [share]) => sum + share, 0);
  root.style.minHeight = `${weight * LEAST_PANEL + BOTTOM}px`;
  let edge = TOP;
  return kinds.map(([share, make]) => {
    const frame = { top: edge + TITLE, base: (edge += (share * (view.bottom - TOP)) / weight) - 3 };
    return { ...frame, ...make(frame) };
  });
}

function countPanel({ episode, x, cut, right }, { top, base }, channel) {
  const counts = episode.counts[channel];
  const [ours, theirs] = [cut(counts), cut(episode.runs[1]?.counts?.[channel] ?? [])];
  const most = Math.max(1, ...[...ours, ...theirs].map((run) => run.high));
  const y = linear(0, most, base, top);
  const gap = x(1) - x(0) > 4 ? 0.6 : 0;
  return {
    title: shorten(channelName(episode.channels[channel]), 60),
    shapes: [
      levels(y, [0, most], LEFT, right),
      path(bars(ours.filter((run) => run.low < 0), x, base, () => top), "missing"),
      path(bars(ours.filter((run) => run.high > 0), x, base, (run) => Math.min(y(run.high), base - 1), gap), "bars"),
      path(staircase(theirs, x, y), "curve thin rival"),
    ],
    readings: (row) => [counts[row] < 0 ? "missing" : number(counts[row])],
  };
}

function beliefPanel({ episode, first, last, x, cut, right, logOdds }, { top, base }) {
  const y = beliefScale(logOdds, base, top + 4);
  const [ours] = episode.runs;
  const inForce = ours.stopsLeft.map((left) => ours.thresholds?.[left - 1] ?? NaN);
  const marks = (rows, role, height) => {
    const apart = new Map(rows.filter((row) => row >= first && row <= last).map((row) => [Math.round(x(row) / 3), row]));
    return [...apart.values()].map((row) => mark(x(row), height(row), role));
  };
  return {
    title: "Belief that an intrusion is under way",
    beliefAxis: y,
    shapes: [
      levels(y, y.ticks, LEFT, right, y.label),
      path(staircase(cut(inForce), x, y), "threshold in-force"),
      perRun(episode, (run, role) => path(envelope(cut(run.belief), x, y), `curve ${role}`)),
      perRun(episode, (run, role) => marks(run.stops, role, (row) => y(run.belief[row]))),
      marks(episode.recorded_stops, "recorded", () => base - 4),
    ],
    readings: (row) => episode.runs.map((run) => probability(run.belief[row])),
  };
}

function probabilityPanel({ episode, x, cut, right }, { top, base }) {
  const y = linear(0, 1, base, top);
  const curve = (run, role) => path(staircase(cut(run.probability), x, y), `curve thin ${role}`);
  return {
    title: "Probability of stopping",
    shapes: [levels(y, [0, 1], LEFT, right), perRun(episode, curve)],
    readings: (row) => episode.runs.map((run) => number(run.probability[row], 2)),
  };
}

function rewardPanel({ episode, x, cut, right }, { top, base }) {
  const all = episode.runs.flatMap((run) => cut(run.reward));
  const [low, high] = [Math.min(0, ...all.map((run) => run.low)), Math.max(1, ...all.map((run) => run.high))];
  const y = linear(low, high, base, top);
  const curve = (run, role) => path(envelope(cut(run.reward), x, y), `curve ${role}`);
  return {
    title: "Reward so far",
    shapes: [levels(y, ticks(low, high, 2.5), LEFT, right), perRun(episode, curve)],
    readings: (row) => episode.runs.map((run) => number(run.reward[Math.min(row, run.reward.length - 1)], 1)),
  };
}

/** Shapes for each policy, the rival's underneath. */
const perRun = (episode, shapes) => episode.runs.map((run, at) => shapes(run, ROLES[at])).reverse();

function intrusionBand({ episode, first, last, x, cut, bottom }) {
  const start = episode.intrusion_start;
  const edge = x(start - 0.5);
  return [
    path(bars(cut(episode.intrusion).filter((run) => run.high > 0), x, bottom, () => TOP), "intrusion-band"),
    start !== null && start >= first && start <= last && [
      line(edge, TOP, edge, bottom, "intrusion-edge"),
      edge > LEFT + 240 && text(edge - 5, TOP + 14, "danger end", "intrusion starts"), // clear of the panel's title
    ],
  ];
}

function stepAxis({ episode, first, last, x, right, bottom }) {
  const offset = episode.first_step;
  const rows = ticks(first + offset, last + offset, (right - LEFT) / 80, 1).map((step) => step - offset);
  const label = (row) => text(x(row), bottom + 14, "middle", number(episode.stepOf(row)));
  return [rows.map(label), text(right + 26, bottom + 14, "", "step")];
}

function drawCursor({ episode, panels, x, right, bottom }, row) {
  if (!episode.rows) return fill(cursorLayer, text((LEFT + right) / 2, bottom / 2, "title middle halo", "No step yet"));
  const after = x(row + 0.5);
  const readings = ({ base, readings }) =>
    readings(row).map((value, at, all) => {
      const kind = all.length > 1 ? ROLES[at] : "";
      return text(right + 10, base - 14 * (all.length - 1 - at), `reading ${kind}`, kind && ["◆ ", "□ "][at], value);
    });
  const future = box(after, TOP, right - after, bottom - TOP, "veil");
  fill(cursorLayer, future, line(x(row), TOP, x(row), bottom, "cursor"), panels.map(readings));
}
