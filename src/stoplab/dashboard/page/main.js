// The page as a whole: it turns the user's place into questions for the server, and draws the answers.

import { ask, coalesced, column } from "./api.js";
import { clamp } from "./chart.js";
import { byId, fill, html } from "./dom.js";
import { drawNetwork } from "./network.js";
import { drawOutcomes } from "./outcomes.js";
import { place, remember } from "./place.js";
import { drawStep } from "./step.js";
import { thresholdLayer } from "./thresholds.js";
import { drawTimeline, onSeek } from "./timeline.js";
import { transport } from "./transport.js";
import { drawWhatIf, onParameter, showParameters } from "./whatif.js";
import { number } from "./words.js";

const POLL = 250; // milliseconds
const CATALOG_POLL = 3000;

const shown = { catalog: null, episode: null, step: null, whatIf: null, supposed: null };
const problems = new Map();
let waiting = 0;

const view = {
  get episode() {
    return shown.episode;
  },
  get row() {
    const { rows, live, runs, intrusion_start: start } = shown.episode;
    const opening = live ? rows : (runs[0]?.stops[0] ?? start ?? 0);
    return clamp(place.row ?? opening, 0, rows - 1);
  },
  get span() {
    return place.span;
  },
  get following() {
    return place.row === null && place.episode === null;
  },
  seek(row) {
    remember({ row: clamp(row, 0, shown.episode.rows - 1), episode: place.episode ?? shown.episode.episode });
    drawEpisode();
    loadStep();
  },
  zoom(span) {
    remember({ span });
    drawEpisode();
  },
  follow: () => open({ episode: null }),
  turn(by) {
    const { episode, first_episode: first, last_episode: last } = shown.episode;
    open({ episode: clamp((place.episode ?? episode) + by, first, last ?? Infinity) });
  },
};
const controls = transport(view);

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

function question() {
  const { source, episode, policy, rival, thresholds, changes, afresh } = place;
  return { source, episode, policy, rival, thresholds, changes, afresh };
}

/** A job that asks the server. Its failure stays on screen, over dimmed views, until it next succeeds. */
function loader(name, job) {
  return coalesced(async () => {
    document.body.setAttribute("aria-busy", ++waiting > 0);
    try {
      await job();
      problems.delete(name);
    } catch (error) {
      problems.set(name, error.message);
    }
    document.body.setAttribute("aria-busy", --waiting > 0);
    document.body.classList.toggle("stale", problems.has("episode"));
    byId("what-if").classList.toggle("stale", problems.has("what-if"));
    byId("problem").hidden = !problems.size;
    const message = problems.values().next().value ?? "";
    if (byId("problem").textContent !== message) fill(byId("problem"), message);
  });
}

const loadCatalog = loader("catalog", async () => {
  const catalog = await ask("catalog");
  if (same(catalog, shown.catalog)) return;
  shown.catalog = catalog;
  const option = ({ id, label }) => html("option", { value: id }, label);
  fill(byId("source"), catalog.sources.map(option));
  fill(byId("policy"), catalog.policies.map(option));
  fill(byId("rival"), option({ id: "", label: "nothing" }), catalog.policies.map(option));
  if (place.source === null) remember(catalog.opening);
  drawChoices();
});

const loadEpisode = loader("episode", async () => {
  const answer = await ask("episode", question());
  const runs = answer.runs.map((run) => ({
    ...run,
    belief: column(run.belief),
    probability: column(run.probability),
    stopsLeft: column(run.stops_left),
    reward: run.reward && column(run.reward),
    counts: run.counts?.map(column),
  }));
  const stops = [...runs.flatMap((run) => run.stops), ...answer.recorded_stops].sort((a, b) => a - b);
  const skipped = column(answer.skipped);
  const columns = { counts: answer.counts.map(column), intrusion: column(answer.intrusion) };
  shown.episode = { ...answer, ...columns, runs, stops, stepOf: (row) => answer.first_step + row + skipped[row] };
  document.body.classList.toggle("no-model", !answer.parameters);
  if (answer.parameters) showParameters({ ...answer.parameters, ...place.changes });
  drawNotices(answer.notices);
  drawOutcomes(shown.episode);
  drawChoices();
  drawEpisode();
  loadStep();
  loadWhatIf();
});

const loadStep = loader("step", async () => {
  const { episode } = shown;
  const step = await ask("step", { ...question(), episode: episode.episode, row: Math.max(view.row, 0) });
  if (step?.pending) setTimeout(loadStep, POLL);
  if (episode.live && step && same(step, shown.step)) return; // a redraw would take away a tooltip or a selection
  shown.step = step;
  drawStep(episode, step);
  drawNetwork(episode, step);
});

const loadWhatIf = loader("what-if", async () => {
  const asked = { ...question(), episode: null };
  if (same(asked, shown.supposed)) return;
  shown.supposed = null;
  shown.whatIf = await ask("what-if", asked);
  shown.supposed = asked;
  if (shown.whatIf) drawWhatIf(shown.whatIf);
});

function drawEpisode() {
  drawTimeline(shown.episode, { ...place, row: view.row });
  controls.draw();
}

function drawNotices(notices) {
  if (byId("notices").textContent === notices.join("")) return;
  fill(byId("notices"), notices.map((notice) => html("p", { class: "banner" }, notice)));
}

function drawChoices() {
  for (const name of ["source", "policy", "rival"]) {
    if (byId(name).value !== (place[name] ?? "")) byId(name).value = place[name] ?? "";
  }
  byId("reset").disabled = !place.thresholds && !Object.keys(place.changes).length;
  if (!shown.episode) return;
  const { episode, first_episode: first, last_episode: last, name, afresh } = shown.episode;
  byId("afresh-choice").hidden = afresh === null;
  byId("afresh").checked = place.afresh ?? afresh;
  Object.assign(byId("episode"), { min: first, max: last ?? "" });
  if (document.activeElement !== byId("episode")) byId("episode").value = episode;
  fill(byId("episodes"), last !== null && `of ${number(last)}`, name && ` (${name})`);
}

/** Go to another episode. */
function open(changes) {
  controls.pause();
  remember({ row: null, span: null, ...changes });
  loadEpisode();
}

/** Examine the same episode with another policy or model. */
function suppose(changes) {
  remember(changes);
  drawChoices();
  loadEpisode();
}

/** The pause comes after each answer, so that a slow server is asked less often. */
async function poll(load, pause) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (!document.hidden) await load();
  }
}

function applyTheme() {
  document.documentElement.dataset.theme = place.theme ?? "system";
}

byId("source").addEventListener("change", ({ target }) => {
  controls.pause();
  suppose({ source: target.value, episode: null, row: null, span: null, thresholds: null, changes: {}, afresh: null });
});
byId("episode").addEventListener("input", ({ target }) => target.checkValidity() && open({ episode: target.valueAsNumber }));
byId("policy").addEventListener("change", ({ target }) => suppose({ policy: target.value, thresholds: null }));
byId("rival").addEventListener("change", ({ target }) => suppose({ rival: target.value || null }));
byId("afresh").addEventListener("change", ({ target }) => suppose({ afresh: target.checked }));
byId("reset").addEventListener("click", () => suppose({ thresholds: null, changes: {} }));
byId("log-odds").addEventListener("change", ({ target }) => {
  remember({ logOdds: target.checked });
  if (shown.episode) drawEpisode();
});
byId("theme").addEventListener("click", () => {
  const dark = place.theme ? place.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remember({ theme: dark ? "light" : "dark" });
  applyTheme();
});
for (const select of document.querySelectorAll("select")) {
  // After a choice with the pointer the arrow keys should step through the episode, not through the list.
  select.addEventListener("change", () => select.matches(":hover") && select.blur());
}
onSeek(controls.jump);
onParameter((name, value) => {
  // A policy file was made for another model. It stays in view as the rival of the new optimum.
  const file = shown.catalog.policies.some(({ id, fixed }) => fixed && id === place.policy);
  const chosen = file ? { policy: "optimal", rival: place.rival ?? place.policy } : {};
  suppose({ ...chosen, thresholds: null, changes: { ...place.changes, [name]: value } });
});
thresholdLayer.onMove((thresholds) => {
  suppose({ thresholds });
  drawEpisode();
});
new ResizeObserver(() => {
  if (!shown.episode) return;
  drawEpisode();
  drawNetwork(shown.episode, shown.step);
  if (shown.whatIf) drawWhatIf(shown.whatIf);
}).observe(byId("timeline"));

applyTheme();
byId("log-odds").checked = place.logOdds;
await loadCatalog();
loadEpisode();
poll(loadCatalog, CATALOG_POLL);
poll(() => place.source?.startsWith("lab:") && loadEpisode(), POLL);
