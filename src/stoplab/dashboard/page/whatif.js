// The what-if card: the model's parameters, and what follows from them.

import { box, levels, line, linear, mark, path, swatch, text, through, ticks } from "./chart.js";
import { byId, fill, html, svg, table } from "./dom.js";
import { number, percent, probability } from "./words.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [48, 52, 28, 34]; // pixels
const MOST_LABELS = 7;

const form = byId("parameters");
const slider = byId("p-slider");
const fields = [...form.elements].filter((field) => field.name);

/** Call `change` with a parameter's name and its new value. */
export function onParameter(change) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    if (target === slider) change("p", Number((10 ** slider.valueAsNumber).toPrecision(2)));
    else if (target.checkValidity()) change(target.name, target.valueAsNumber);
  });
}

/** A model with a table of rewards has no value for some fields. The field in which the user types is left alone. */
export function showParameters(parameters) {
  for (const field of fields) {
    field.disabled = !(field.name in parameters);
    field.placeholder = field.disabled ? "fixed" : "";
    if (field !== document.activeElement) field.value = parameters[field.name] ?? "";
  }
  if (slider !== document.activeElement) slider.value = Math.log10(parameters.p);
}

export function drawWhatIf(answer) {
  drawValues(byId("values"), answer);
  drawTradeOff(byId("trade-off"), answer);
  drawScores(answer);
}

function drawValues(root, { beliefs, values, stopping_sets: sets }) {
  const { width, height } = root.getBoundingClientRect();
  const strip = Math.min(15, 84 / sets.length);
  const [right, bottom] = [width - RIGHT, height - BOTTOM];
  const base = bottom - strip * sets.length - 8;
  const all = values.flat();
  const [low, high] = [all.reduce((a, b) => Math.min(a, b)), all.reduce((a, b) => Math.max(a, b))];
  const [x, y] = [linear(0, 1, LEFT, right), linear(low, high, base, TOP)];
  const labelled = sets.length <= MOST_LABELS;
  const curve = (level, at) => {
    const shape = path(through(beliefs.map((belief, point) => [x(belief), y(level[point])])), "curve ours");
    shape.style.strokeDasharray = dashOf(values.length - 1 - at);
    return shape;
  };
  const stoppingSet = (intervals, at) => {
    const top = bottom - strip * (at + 1);
    const key = line(right + 8, top + strip / 2, right + 44, top + strip / 2, "curve ours");
    key.style.strokeDasharray = dashOf(sets.length - 1 - at);
    const from = intervals.at(-1)[0];
    const words = from > 0.4 ? [x(from) - 5, "end halo"] : [right - 5, "end halo"];
    return [
      box(LEFT, top + 1, right - LEFT, strip - 2, "continuing-set"),
      intervals.map(([start, end]) => box(x(start), top + 1, Math.max(x(end) - x(start), 1.5), strip - 2, "stopping-set")),
      labelled && [
        key,
        text(LEFT - 5, top + strip / 2 + 4, "end", `${at + 1} left`),
        text(words[0], top + strip / 2 + 4, words[1], `stop from ${probability(from)}`),
      ],
    ];
  };
  fill(
    root,
    levels(y, ticks(low, high, 4), LEFT, right),
    text(0, 11, "", "reward to come"),
    values.map(curve),
    sets.map(stoppingSet),
    bottomAxis(x, [0, 0.25, 0.5, 0.75, 1], bottom, (LEFT + right) / 2, "belief", String),
  );
}

const dashOf = (index) => (index ? `${2 + 12 / index ** 2} ${2 + index}` : "none");

const bottomAxis = (x, values, bottom, middle, title, label) => [
  values.map((value) => text(x(value), bottom + 14, "middle", label(value))),
  text(middle, bottom + 29, "middle", title),
];

function drawTradeOff(root, { trade_off: sweep, scores }) {
  const { width, height } = root.getBoundingClientRect();
  const [right, bottom] = [width - RIGHT / 2, height - BOTTOM];
  const placed = (points) => points.filter((point) => point.delay !== null);
  const [curve, policies] = [placed(sweep), placed(scores)];
  const most = (key, least) => Math.max(least, ...[...curve, ...policies].map((point) => point[key])) * 1.05;
  const [share, delay] = [Math.min(most("false_stops", 0.02), 1), most("delay", 1)];
  const [x, y] = [linear(0, share, LEFT + 10, right), linear(0, delay, bottom, TOP)];
  const at = (point) => [x(point.false_stops), y(point.delay)];
  let lastLabel = [-Infinity, -Infinity];
  const dot = (point) => {
    const [cx, cy] = at(point);
    const apart = Math.abs(cx - lastLabel[0]) > 44 || Math.abs(cy - lastLabel[1]) > 16;
    if (apart) lastLabel = [cx, cy];
    return [svg("circle", { cx, cy, r: 2.5, class: "dot" }), apart && text(cx + 9, cy - 7, "halo", String(point.threshold))];
  };
  fill(
    root,
    levels(y, ticks(0, delay, 4), LEFT, right),
    text(0, 11, "", "delay in steps"),
    text(right, 11, "end", "• all stops at that threshold"),
    path(through(curve.map(at)), "curve thin"),
    curve.map(dot),
    policies.toReversed().map((point) => mark(...at(point), point.role)),
    bottomAxis(x, ticks(0, share, 5), bottom, (LEFT + right) / 2, "episodes with a false stop", (value) => `${number(100 * value, share < 0.05 ? 1 : 0)}%`),
  );
}

function drawScores({ scores, exact, value, upper_bound: bound }) {
  const cells = (score) => [
    [swatch(mark(11, 10, score.role)), " ", score.label],
    score.thresholds?.toReversed().map(probability).join(", ") ?? "none",
    `${number(score.reward, 1)} ± ${number(score.margin, 1)}`,
    percent(score.false_stops),
    number(score.delay, 1),
    number(score.episodes),
  ];
  const optimum = exact
    ? `The optimal policy is worth ${number(value, 2)}.`
    : `This model has hidden regimes, so its thresholds are tuned by simulation, and the values above average the regimes out.`;
  fill(
    byId("scores"),
    table(["policy", "thresholds, first stop to last", "reward", "false stops", "delay in steps", "episodes"], scores.map(cells), [2, 3, 4, 5]),
    html("p", { class: "soft" }, `The policies play the same simulated episodes; ± is a 95% interval. ${optimum} A defender who saw the state would get ${number(bound, 2)}.`),
  );
}
