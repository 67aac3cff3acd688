// Opening the user's table, and the options for reading it.

import { byId, onPress, setAvailable, setText, setValue } from "./dom.js";
import { ask } from "./server.js";
import { dataOfFile } from "./state.js";

const UNREAD = { number: null, names: [], features: [], targets: [], columns: null, notes: [] };
const onlyWhere = (options, test) => Object.fromEntries(Object.entries(options).filter(test));

function contentOf(name, blob) {
  return blob.arrayBuffer().catch(() => {
    throw new Error(`${name} has changed or moved. Open it again.`);
  });
}

function statusOf({ options, notes, error }) {
  const flags = Object.keys(options).map((name) => `--${name}`);
  return error ? "" : [...(flags.length ? [`Read with ${flags.join(", ")}.`] : []), ...notes].join(" ");
}

export function connectFiles(lab) {
  const form = byId("reading");
  /** The browser's handle on the open file. A reload loses it. */
  let chosen;
  let underWay = null;

  /** Only the latest reading is shown. */
  async function read(reading, show) {
    underWay = reading;
    showState();
    const outcome = await reading;
    if (underWay !== reading) return;
    underWay = null;
    show(outcome);
    if (!lab.state.file.error || lab.state.file.number === null) return;
    lab.update({ showsOptions: true });
    byId("options").scrollIntoView({ block: "nearest" });
  }

  async function upload(file, options) {
    if (file.size > lab.limits.upload_bytes) {
      const megabytes = lab.limits.upload_bytes / 2 ** 20;
      throw new Error(`${file.name} is over ${megabytes} MB. Open it with: hornbeam lab FILE`);
    }
    const query = new URLSearchParams({ ...options, name: file.name });
    return ask(`file?${query}`, await contentOf(file.name, file), "application/octet-stream");
  }

  function open(file) {
    // Options that the last file was read with end with it. Those typed since are for this one.
    const used = lab.state.file?.options ?? {};
    const options = onlyWhere(lab.state.options, ([name, value]) => value !== used[name]);
    const reading = upload(file, options).catch((error) => ({ ...UNREAD, name: file.name, error: error.message }));
    read(reading, (opened) => {
      chosen = file;
      const showsOptions = Object.keys(options).length > 0;
      lab.replaceData(dataOfFile(opened), { file: { ...opened, options }, options, showsOptions });
    });
  }

  async function askAgain({ number, name }, options, data) {
    // The server reads its copy, which would hide a change on disk.
    if (chosen) await contentOf(name, chosen.slice(0, 1));
    const reply = await ask(`file/${number}?${new URLSearchParams(options)}`, JSON.stringify(data.columns && data));
    if (reply.file.error) throw new Error(reply.file.error);
    return reply;
  }

  function readAgain() {
    const { file, options } = lab.state;
    const data = lab.shownFile ? lab.settings.data : dataOfFile(file);
    // A failure leaves the columns and the added points for the next attempt.
    const reading = askAgain(file, options, data).catch((error) => ({ file: { ...file, error: error.message }, added: data.added }));
    read(reading, ({ file: reread, added }) => {
      lab.changeData({ ...data, columns: reread.columns, added }, { file: { ...reread, options } });
    });
  }

  const canReadAgain = () => !underWay && Number.isInteger(lab.state.file?.number);

  onPress("open", () => byId("upload").click());
  byId("upload").addEventListener("change", ({ target }) => {
    if (target.files.length) open(target.files[0]);
    target.value = ""; // So that choosing the same file again, once mended, is a change too.
  });
  form.addEventListener("input", () => {
    lab.update({ options: onlyWhere(Object.fromEntries(new FormData(form)), ([, value]) => value) });
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (canReadAgain()) readAgain();
  });
  byId("options").firstElementChild.addEventListener("click", (event) => {
    event.preventDefault();
    lab.update({ showsOptions: !lab.state.showsOptions });
  });

  function showState() {
    const { file, options, showsOptions } = lab.state;
    Object.assign(byId("file-source"), { hidden: !file, disabled: !file });
    setText("file-source", file?.name ?? "");
    setText("upload-status", underWay ? "Reading…" : lab.shownFile ? statusOf(file) : "");
    setAvailable("reread", canReadAgain());
    byId("options").open = showsOptions;
    for (const field of form.querySelectorAll("[name]")) {
      if (field.type === "checkbox") field.checked = field.name in options;
      else setValue(field, options[field.name] ?? "");
    }
  }
  lab.on("state", showState);
}
