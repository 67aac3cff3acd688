import { ask } from "./server.js";

/**
 * The page's state. It fires "settings" when they change, and "view" when the server has answered.
 * One request is under way at a time, and changes made meanwhile go together in the next.
 */
export class Lab extends EventTarget {
  settings = null;
  view = null;
  error = "";
  isBusy = false;
  #isStale = false;

  constructor({ presets, limits, file }) {
    super();
    Object.assign(this, { presets, limits, file });
  }

  on(name, listener) {
    this.addEventListener(name, listener);
  }

  change(changes) {
    this.settings = { ...this.settings, ...changes };
    const wasBusy = this.isBusy;
    this.isBusy = this.#isStale = true;
    this.dispatchEvent(new Event("settings"));
    if (!wasBusy) this.#refresh();
  }

  changeData(changes) {
    this.change({ data: { ...this.settings.data, ...changes } });
  }

  /** Added points, the chosen class and the step all belong to the data that is left. */
  replaceData(changes) {
    const data = { ...this.settings.data, added: [], ...changes };
    this.change({ data, chosen_class: 0, step: null });
  }

  changeLearner(changes) {
    this.change({ learner: { ...this.settings.learner, ...changes } });
  }

  async #refresh() {
    while (this.#isStale) {
      this.#isStale = false;
      try {
        this.view = await ask("view", JSON.stringify(this.settings));
        this.error = "";
      } catch (error) {
        this.error = error.message;
      }
      const isLast = !this.#isStale;
      this.isBusy = !isLast;
      this.dispatchEvent(new Event("view"));
      if (isLast) return;
    }
  }
}
