import { connectAdding } from "./adding.js";
import { connectData, connectLearner, connectPresets } from "./controls.js";
import { drawCurves } from "./curves.js";
import { byId, setText } from "./dom.js";
import { connectFiles, dataOfFile } from "./files.js";
import { Lab } from "./lab.js";
import { drawMember } from "./member.js";
import { connectPlayer } from "./player.js";
import { ask } from "./server.js";
import { drawSurface } from "./surface.js";

const lab = new Lab(await ask("opening"));
connectPresets(lab);
connectFiles(lab);
connectData(lab);
connectLearner(lab);
const goTo = connectPlayer(lab);
const drawCursor = connectAdding(lab, redrawSurface);
let stepUnder;

function redrawSurface() {
  const frame = drawSurface(lab.view, byId("show-test").checked);
  drawCursor(frame);
  return frame;
}

function draw() {
  const { view } = lab;
  if (!view) return;
  redrawSurface();
  drawMember(view);
  stepUnder = drawCurves(view);
  for (const id of ["notice", "note", "remark", "code"]) setText(id, view[id]);
  for (const part of ["title", "caption", "key"]) setText(`member-${part}`, view.member[part]);
  setText("surface-title", view.title);
}

lab.on("settings", () => (byId("lab").ariaBusy = true));
lab.on("view", () => {
  setText("error", lab.error);
  byId("lab").classList.toggle("failed", Boolean(lab.error));
  draw();
  byId("lab").ariaBusy = lab.isBusy;
});
for (const name of ["pointerdown", "pointermove"]) {
  byId("curves").addEventListener(name, (event) => event.buttons === 1 && stepUnder && goTo(stepUnder(event)));
}
byId("show-test").addEventListener("change", draw);
new ResizeObserver(draw).observe(byId("surface"));

const { settings } = lab.presets[0];
lab.change(lab.file ? { ...settings, data: dataOfFile(lab.file) } : settings);
