import { ask } from "./server.js";
import { firstState, saveState, savedState } from "./state.js";

const subjectOf = ({ data }) => JSON.stringify([data.source, data.columns ?? null]);

/**
 * The page's state, and the server's view of it. It fires "state" when the one changes, and "view"
 * when the server has answered. One request is under way at a time, and changes made meanwhile go
 * together in the next.
 */
export class Lab extends EventTarget {
  /** Null when there is nothing to draw. Beside an error, it has only the points. */
  view = null;
  error = "";
  isBusy = false;
  #isStale = false;
  #shownSubject;

  constructor(opening) {
    super();
    Object.assign(this, { presets: opening.presets, limits: opening.limits });
    this.state = savedState() ?? firstState(opening);
  }

  get settings() {
    return this.state.settings;
  }

  /** The file, if it is the source of the data. */
  get shownFile() {
    return this.settings.data.source === "file" ? this.state.file : null;
  }

  /** The view, if it has a fitted learner. */
  get fitted() {
    return this.error ? null : this.view;
  }

  /** Whether the view is of the chosen source and columns, and not still of the last ones. */
  get showsChosenData() {
    return Boolean(this.view) && this.#shownSubject === subjectOf(this.settings);
  }

  on(name, listener) {
    this.addEventListener(name, listener);
  }

  /** Changes the state without asking for a view. */
  update(changes) {
    this.state = { ...this.state, ...changes };
    if (this.shownFile) this.state.file = { ...this.shownFile, columns: this.settings.data.columns };
    saveState(this.state);
    this.dispatchEvent(new Event("state"));
  }

  /** Changes the settings, along with any `others` of the state, and asks for their view. */
  change(changes, others = {}) {
    const wasBusy = this.isBusy;
    this.isBusy = this.#isStale = true;
    this.update({ ...others, settings: { ...this.settings, ...changes } });
    if (!wasBusy) this.#refresh();
  }

  changeData(changes, others) {
    this.change({ data: { ...this.settings.data, ...changes } }, others);
  }

  /** Added points, what the next would be, and the step all belong to the data that is left. */
  replaceData(changes, others) {
    const data = { ...this.settings.data, added: [], ...changes };
    this.change({ data, chosen_class: 0, step: null }, { ...others, addedValue: null });
  }

  changeLearner(changes) {
    this.change({ learner: { ...this.settings.learner, ...changes } });
  }

  async #refresh() {
    while (this.#isStale) {
      this.#isStale = false;
      const { settings } = this;
      this.view = await this.#askForView().catch((error) => {
        this.error = error.message;
        return null;
      });
      if (this.view) this.error = this.view.error ?? "";
      const isLast = !this.#isStale;
      this.isBusy = !isLast;
      if (isLast && this.view?.columns) this.#adopt(this.view);
      this.#shownSubject = subjectOf(isLast ? this.settings : settings);
      this.dispatchEvent(new Event("view"));
      if (isLast) return;
    }
  }

  async #askForView() {
    if (this.shownFile?.error) throw new Error(this.shownFile.error);
    return ask("view", JSON.stringify(this.settings));
  }

  /** The server moves an axis whose column is taken, and a new reading may have fewer classes. */
  #adopt({ columns, classes }) {
    const { data, chosen_class } = this.settings;
    const changes = { data: { ...data, columns }, chosen_class: chosen_class < classes.length ? chosen_class : 0 };
    this.update({ settings: { ...this.settings, ...changes } });
  }
}
