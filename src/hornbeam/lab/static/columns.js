// Choosing the target and the axes among a file's columns.

import { byId, setOptions } from "./dom.js";

export function connectColumns(lab) {
  function onChoice(id, changesOf) {
    byId(id).addEventListener("change", ({ target: { value } }) => {
      const { columns } = lab.settings.data;
      lab.replaceData({ columns: { ...columns, ...changesOf(value, columns) } });
    });
  }

  // An axis that takes the other's column swaps with it. The server moves any other that must.
  onChoice("across", (value, { across, up }) => ({ across: Number(value), up: Number(value) === up ? across : up }));
  onChoice("up", (value, { target, across, up }) => {
    if (value === "") return { up: null };
    return { up: Number(value), across: Number(value) === across ? (up ?? target) : across };
  });
  onChoice("target", (value) => ({ target: Number(value), task: null }));
  onChoice("task", (value) => ({ task: value || null }));

  function show() {
    const file = lab.shownFile;
    byId("columns").hidden = !file || Boolean(file.error);
    if (byId("columns").hidden) return;
    const { target, across, up, task } = file.columns;
    const named = (positions) => positions.map((at) => [at, file.names[at]]);
    const features = named(file.features.filter((at) => at !== target));
    const canBeCurve = up === null || (file.features.includes(target) && !lab.view?.classes.length);
    setOptions("target", named(file.targets), target);
    setOptions("across", features, across);
    setOptions("up", canBeCurve ? [...features, ["", "(the target)"]] : features, up ?? "");
    byId("task").value = task ?? "";
  }
  lab.on("state", show);
  lab.on("view", show);
}
