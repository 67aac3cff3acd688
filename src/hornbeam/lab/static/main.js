import { connectAdding } from "./adding.js";
import { connectColumns } from "./columns.js";
import { connectData, connectLearner, connectPresets } from "./controls.js";
import { drawCurves } from "./curves.js";
import { byId, setText } from "./dom.js";
import { connectFiles } from "./files.js";
import { freshContext } from "./frame.js";
import { Lab } from "./lab.js";
import { drawTree } from "./tree.js";
import { connectPlayer } from "./player.js";
import { ask } from "./server.js";
import { drawSurface } from "./surface.js";

function showOutcome(error, isBusy) {
  setText("error", error);
  byId("lab").classList.toggle("failed", Boolean(error));
  byId("lab").ariaBusy = isBusy;
}

/** What the view lacks is emptied, so that no words outlast their view. */
function showWords({ view, fitted }) {
  setText("note", view?.note ?? "");
  for (const id of ["notice", "remark", "code"]) setText(id, fitted?.[id] ?? "");
  for (const part of ["title", "caption", "key"]) setText(`tree-${part}`, fitted?.tree[part] ?? "");
  setText("surface-title", fitted?.title ?? (view ? "The training points" : ""));
  byId("python").hidden = !fitted;
}

function start(lab) {
  connectPresets(lab);
  connectFiles(lab);
  connectColumns(lab);
  connectData(lab);
  connectLearner(lab);
  const goTo = connectPlayer(lab);
  const drawCursor = connectAdding(lab, redrawSurface);
  let stepUnder;

  function redrawSurface() {
    const frame = drawSurface(lab.view, lab.state.showsTest);
    drawCursor(frame);
    return frame;
  }

  function draw() {
    if (!lab.fitted) {
      for (const id of ["surface", "tree", "curves"]) freshContext(byId(id));
      for (const id of ["legend", "errors", "curves-title"]) byId(id).replaceChildren();
    }
    if (lab.view) redrawSurface();
    if (lab.fitted) drawTree(lab.fitted);
    stepUnder = lab.fitted && drawCurves(lab.fitted);
  }

  lab.on("state", () => {
    if (lab.isBusy) byId("lab").ariaBusy = true;
    byId("show-test").checked = lab.state.showsTest;
  });
  lab.on("view", () => {
    showWords(lab);
    showOutcome(lab.error, lab.isBusy);
    byId("lab").classList.toggle("blank", !lab.view);
    draw();
  });
  for (const name of ["pointerdown", "pointermove"]) {
    byId("curves").addEventListener(name, (event) => event.buttons === 1 && stepUnder && goTo(stepUnder(event)));
  }
  byId("show-test").addEventListener("change", ({ target }) => {
    lab.update({ showsTest: target.checked });
    draw();
  });
  new ResizeObserver(draw).observe(byId("surface"));
  // A page from the back/forward cache may have lost a request, or its lab may have stopped.
  addEventListener("pageshow", ({ persisted }) => persisted && lab.change({}));

  lab.change({});
  byId("lab").classList.remove("unstarted");
}

ask("opening").then((opening) => start(new Lab(opening)), (error) => showOutcome(error.message, false));
