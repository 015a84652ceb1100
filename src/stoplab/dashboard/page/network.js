// The lab's hosts by segment, with the attacker's progress and the stops in force.

import { box, line, text } from "./chart.js";
import { byId, fill, html, svg } from "./dom.js";
import { shorten } from "./words.js";

const [HOST_HEIGHT, GAP, LABEL, TRUNK, LETTER] = [17, 3, 56, 27, 6.2]; // pixels

export function drawNetwork({ topology }, step) {
  byId("network-card").hidden = !topology;
  if (!topology) return;
  const stops = (step?.stops_in_force ?? []).map((name) => html("li", { class: "chip in-force" }, `✓ ${name}`));
  fill(byId("stops"), html("li", { class: "soft" }, "Stops in force in the lab:"), stops.length ? stops : html("li", { class: "chip" }, "none"));
  fill(byId("action"), step?.action ? `Attacker: ${step.action}` : null);
  drawHosts(byId("network"), topology, new Set(step?.compromised));
}

function drawHosts(root, { hosts }, compromised) {
  const width = root.getBoundingClientRect().width;
  const [shapes, middles] = [[], []];
  let top = 1;
  for (const [segment, members] of Map.groupBy(hosts.filter((host) => host.role !== "gateway"), (host) => host.segment)) {
    const placed = flow(members, compromised, TRUNK + LABEL, width - GAP);
    const height = placed.at(-1).y + HOST_HEIGHT + GAP;
    const middle = top + height / 2;
    shapes.push(
      line(TRUNK / 3, middle, TRUNK, middle, "wire"),
      box(TRUNK, top, width - TRUNK - 1, height, "segment", 6),
      text(TRUNK + 6, middle + 4, "", shorten(segment, 8), svg("title", {}, segment)),
      placed.map((spot) => hostShape(spot, top)),
    );
    middles.push(middle);
    top += height + GAP;
  }
  root.setAttribute("height", top + 14);
  const key = text(width, top + 10, "end", "✖ compromised   ⚑ attacker");
  fill(root, shapes, gateway(top - GAP), key);
}

/** Every segment hangs on the gateway, where the IDS is. */
function gateway(height) {
  const label = text(0, 0, "middle", height > 84 ? "gateway · IDS" : "IDS");
  label.setAttribute("transform", `translate(14 ${height / 2}) rotate(-90)`);
  return svg("g", { class: "host" }, box(1, 1, 19, height - 1, "", 5), label);
}

/** Lay hosts out like words in lines. Each has room for a sign, so that none moves when it falls. */
function flow(hosts, compromised, left, right) {
  let [x, y] = [left, GAP];
  return hosts.map((host) => {
    const name = shorten(host.name, 14);
    const width = name.length * LETTER + 20;
    if (x > left && x + width > right) [x, y] = [left, y + HOST_HEIGHT + GAP];
    const spot = { host, name, x, y, width, fallen: compromised.has(host.name) };
    x += width + GAP;
    return spot;
  });
}

function hostShape({ host, name, x, y, width, fallen }, top) {
  const [kind, sign] = fallen ? ["compromised", "✖ "] : host.role === "attacker" ? ["attacker", "⚑ "] : ["", ""];
  return svg(
    "g",
    { class: `host ${kind}` },
    svg("title", {}, [host.name, host.address, ...host.services, fallen && "compromised"].filter(Boolean).join(" · ")),
    box(x, top + y, width, HOST_HEIGHT, "", 4),
    text(x + width / 2, top + y + 12.5, "middle", sign, name),
  );
}
