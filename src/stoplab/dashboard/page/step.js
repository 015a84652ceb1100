// The step under the cursor: what each policy decided, why the belief moved, and the alerts behind the counts.

import { box, line } from "./chart.js";
import { byId, fill, html, svg, table } from "./dom.js";
import { channelName, factor, number, percent, probability, shorten } from "./words.js";

const BAR = 100; // pixels for the evidence in both directions
const BADGES = { continue: "Continue", ended: "Ended", unobserved: "No data" };

export function drawStep(episode, step) {
  fill(byId("step-title"), step ? `Step ${number(step.step)}` : "No step yet");
  fill(byId("truth"), step && truth(step));
  fill(byId("verdicts"), step?.decisions.slice(0, episode.runs.length).map((decision, at) => verdict(decision, episode, episode.runs[at], step)));
  fill(byId("why"), step?.reasons && why(step, episode.channels));
  fill(byId("alerts"), step && alerts(step));
}

function truth({ intrusion, time, late }) {
  const [kind, words] = intrusion === null ? ["", "state unknown"] : intrusion ? ["intrusion", "⚠ intrusion"] : ["", "no intrusion"];
  return [
    html("span", { class: "soft" }, time && `${time.replace("T", " ")} UTC `, late && "(late) "),
    html("span", { class: `chip ${kind}`, title: "The true state, which the defender never sees" }, words),
  ];
}

function verdict(decision, episode, run, step) {
  const stopped = decision.state === "stop";
  const badge = stopped ? `Stop ${decision.next_stop} of ${run.most_stops}` : BADGES[decision.state];
  return html(
    "div",
    { class: "verdict" },
    html("span", { class: stopped ? "badge stopped" : "badge" }, badge),
    html(
      "p",
      {},
      episode.runs.length > 1 && html("b", {}, `${shorten(run.label, 40)}: `),
      reason(decision),
      stopped && step.intrusion === false && html("b", {}, " A false stop."),
    ),
  );
}

function reason({ state, belief, threshold, probability: chance }) {
  if (state === "ended") return "It has taken its last stop.";
  if (state === "unobserved") return "Nothing was observed in this step, so the policy passes over it.";
  const stopped = state === "stop";
  const believed = ["The belief, ", html("b", {}, probability(belief)), ", "];
  if (chance > 0 && chance < 1) return [believed, `gives a ${percent(chance)} chance of a stop.`];
  if (threshold === null) return `This policy has no threshold on the belief. Its own rule ${stopped ? "stops" : "waits"}.`;
  return [believed, stopped ? "has reached" : "is below", " the threshold, ", html("b", {}, probability(threshold)), "."];
}

function why({ reasons: { before, drift, evidence }, decisions: [{ belief }], counts }, channels) {
  const longest = Math.max(2, ...evidence.map(Math.abs));
  const moved = (logOdds) => {
    const length = (Math.min(Math.abs(logOdds) / longest, 1) * BAR) / 2;
    const bar = logOdds < 0 ? box(BAR / 2 - length, 2, length, 10, "lowers") : box(BAR / 2, 2, length, 10, "raises");
    return [svg("svg", { width: BAR, height: 14 }, bar, line(BAR / 2, 0, BAR / 2, 14, "wire")), factor(logOdds)];
  };
  const rows = channels.map((channel, at) => [
    html("span", { title: channel }, shorten(channelName(channel), 20)),
    counts[at] < 0 ? "missing" : number(counts[at]),
    ...(evidence[at] === null ? ["", "not used"] : moved(evidence[at])),
  ]);
  const time = html("span", { title: "An intrusion may start in any step, whatever the counts" }, "time passing");
  rows.push([time, "", ...(drift === null ? ["", "from 0"] : moved(drift))]);
  const header = [`Why ${probability(before)} → ${probability(belief)}`, "count", "less | more likely", "odds"];
  return table(header, rows, [1, 3]);
}

function alerts({ alerts: found, no_alerts: otherwise }) {
  if (!found.length) return html("p", { class: "soft" }, otherwise);
  const from = (sources, all) => [shorten(sources[0] ?? "", 22), all > 1 && ` +${number(all - 1)}`];
  const cells = ({ count, channel, signature, sources, source_count: all }) => [
    number(count),
    shorten(channel, 16),
    signature,
    html("span", { title: sources.join(", ") }, from(sources, all)),
  ];
  return table(["count", "kind", "what", "from"], found.map(cells), [0]);
}
