// Opening the user's table, and choosing its columns.

import { byId, onPress, setOptions, setText } from "./dom.js";
import { ask } from "./server.js";

const POINTS_FROM_A_FILE = 300;

export const dataOfFile = (file) => ({
  source: "file", columns: file.columns, n_points: POINTS_FROM_A_FILE, noise: 0, seed: 0, added: [],
});

export function connectFiles(lab) {
  let chosen;
  let areOptionsSpent = false;

  async function read() {
    const file = chosen;
    const query = new URLSearchParams([["name", file.name], ...new FormData(byId("reading"))]);
    setText("upload-error", "");
    setText("upload-status", "Reading…");
    try {
      if (file.size > lab.limits.upload_bytes) {
        const megabytes = lab.limits.upload_bytes / 2 ** 20;
        throw new Error(`${file.name} is over ${megabytes} MB. Open it with: hornbeam lab FILE`);
      }
      const content = await file.arrayBuffer().catch(() => {
        throw new Error(`${file.name} has changed or moved. Open it again.`);
      });
      const opened = await ask(`file?${query}`, content, "application/octet-stream");
      if (file !== chosen) return;
      areOptionsSpent = true;
      lab.file = opened;
      lab.replaceData(dataOfFile(opened));
      setText("upload-status", opened.notes.join(" "));
    } catch (error) {
      if (file !== chosen) return;
      setText("upload-error", error.message);
      setText("upload-status", "");
      byId("options").open = true;
    }
  }

  onPress("open", () => byId("upload").click());
  byId("reading").addEventListener("input", () => (areOptionsSpent = false));
  byId("reading").addEventListener("submit", (event) => {
    event.preventDefault();
    read();
  });
  byId("upload").addEventListener("change", ({ target }) => {
    if (!target.files.length) return;
    if (areOptionsSpent) byId("reading").reset(); // They were meant for the last file.
    [chosen] = target.files;
    target.value = ""; // So that choosing the same file again, once mended, is a change too.
    byId("reread").disabled = false;
    read();
  });

  for (const role of ["target", "across", "up", "task"]) {
    byId(role).addEventListener("change", ({ target: { value } }) => {
      const before = lab.file.columns;
      const columns = { ...before, [role]: value === "" ? null : role === "task" ? value : Number(value) };
      // A column that is taken from another role leaves the old one in its place, if that is numbers.
      const other = ["target", "across", "up"].find((own) => own !== role && before[own] === columns[role]);
      if (role !== "task" && other && lab.file.features.includes(before[role])) columns[other] = before[role];
      if (columns.target !== before.target) columns.task = null;
      lab.file.columns = columns;
      lab.replaceData({ columns });
    });
  }

  lab.on("settings", () => {
    byId("columns").hidden = lab.settings.data.source !== "file";
    if (!lab.file) return;
    const { name, names, features, targets, columns } = lab.file;
    const named = (positions) => positions.map((at) => [at, names[at]]);
    Object.assign(byId("file-source"), { hidden: false, disabled: false });
    setText("file-source", name);
    setOptions("target", named(targets), columns.target);
    setOptions("across", named(features), columns.across);
    setOptions("up", [...named(features), ["", "(the target)"]], columns.up ?? "");
    byId("task").value = columns.task ?? "";
  });
}
