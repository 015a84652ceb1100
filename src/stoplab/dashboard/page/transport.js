// Moving through an episode like a debugger, by button or by key.

import { byId, fill } from "./dom.js";
import { number } from "./words.js";

const LEAST_SPAN = 12; // rows
const FRAME = 40; // milliseconds, the fastest pace of redrawing during play

/** `view` gives the episode, the row and the span, and has the moves seek, zoom, follow and turn. */
export function transport(view) {
  let playing = null;

  function pause() {
    clearInterval(playing);
    playing = null;
    fill(byId("play"), "Play");
  }

  function play() {
    pause();
    const speed = Number(byId("speed").value);
    const stride = Math.ceil((speed * FRAME) / 1000);
    if (view.row >= lastRow()) view.seek(0);
    fill(byId("play"), "Pause");
    playing = setInterval(() => {
      view.seek(view.row + stride);
      if (view.row >= lastRow()) pause();
    }, (1000 * stride) / speed);
  }

  function jump(row) {
    pause();
    if (Number.isInteger(row)) view.seek(row);
  }

  function zoom(factor) {
    const span = Math.max(LEAST_SPAN, Math.round((view.span ?? view.episode.rows) * factor));
    view.zoom(span < view.episode.rows ? span : null);
  }

  const lastRow = () => view.episode.rows - 1;
  const nextStop = () => view.episode.stops.find((row) => row > view.row);
  const previousStop = () => view.episode.stops.findLast((row) => row < view.row);
  const follow = () => (pause(), view.follow());
  const stride = (event) => (event.shiftKey ? 10 : 1);

  const moves = {
    play: () => (playing ? pause() : play()),
    back: (event) => jump(view.row - stride(event)),
    forward: (event) => jump(view.row + stride(event)),
    "to-intrusion": () => jump(view.episode.intrusion_start),
    "previous-stop": () => jump(previousStop()),
    "next-stop": () => jump(nextStop()),
    "zoom-in": () => zoom(1 / 2.5),
    "zoom-out": () => zoom(2.5),
    follow,
    help: () => byId("guide").showModal(),
  };
  const keys = {
    " ": moves.play,
    arrowleft: moves.back,
    arrowright: moves.forward,
    home: () => jump(0),
    end: () => (view.episode.live ? follow() : jump(lastRow())),
    i: moves["to-intrusion"],
    s: (event) => jump(event.shiftKey ? previousStop() : nextStop()),
    n: () => view.turn(1),
    p: () => view.turn(-1),
    "+": moves["zoom-in"],
    "=": moves["zoom-in"],
    "-": moves["zoom-out"],
    "?": moves.help,
  };

  for (const [id, move] of Object.entries(moves)) byId(id).addEventListener("click", (event) => view.episode && move(event));
  byId("scrub").addEventListener("input", ({ target }) => jump(target.valueAsNumber));
  byId("speed").addEventListener("change", () => playing && play());
  addEventListener("keydown", (event) => {
    const move = keys[event.key.toLowerCase()];
    if (!move || !view.episode || event.ctrlKey || event.metaKey || event.altKey || ownsKey(event)) return;
    event.preventDefault();
    move(event);
  });

  function draw() {
    const { episode, row, span } = view;
    Object.assign(byId("scrub"), { max: Math.max(lastRow(), 0), value: row });
    fill(byId("position"), episode.rows > 0 && `step ${number(episode.stepOf(row))} of ${number(episode.stepOf(lastRow()))}`);
    const possible = {
      play: episode.rows > 1,
      "to-intrusion": episode.intrusion_start !== null,
      "previous-stop": previousStop() !== undefined,
      "next-stop": nextStop() !== undefined,
      "zoom-in": (span ?? episode.rows) > LEAST_SPAN,
      "zoom-out": span !== null,
    };
    for (const [id, can] of Object.entries(possible)) byId(id).setAttribute("aria-disabled", !can);
    byId("follow").hidden = !episode.live;
    byId("follow").setAttribute("aria-pressed", view.following);
  }

  return { draw, jump, pause };
}

/** Fields keep their keys, and a button or a box that the keyboard reached keeps Space. */
function ownsKey({ target, key }) {
  if (target.matches("select, input[type=number], #p-slider") || target.closest("dialog")) return true;
  return key === " " && target.matches("button, input[type=checkbox]") && target !== clicked;
}

let clicked = null;
addEventListener("pointerdown", ({ target }) => (clicked = target));
