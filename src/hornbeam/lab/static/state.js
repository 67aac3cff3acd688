// All that the user has chosen is one plain object, and every control is drawn from it. The tab's
// session storage keeps it through a reload and Back, under the address of this start of the lab.

const POINTS_FROM_A_FILE = 300;

export const dataOfFile = (file) => ({
  source: "file", columns: file.columns, n_points: POINTS_FROM_A_FILE, noise: 0, seed: 0, added: [],
});

export function firstState({ presets: [{ settings }], file }) {
  return {
    /** What the server is asked to draw. */
    settings: file ? { ...settings, data: dataOfFile(file) } : settings,
    /** The last file opened, as the server describes it, with the columns last chosen in it. */
    file,
    /** The fields for reading a file, as they are typed. `file.options` are those last used. */
    options: file?.options ?? {},
    showsOptions: false,
    showsTest: false,
    /** What is typed under "Value to add". Null stands for the middle of the target's range. */
    addedValue: null,
  };
}

// A browser may forbid storage. The page then works, but forgets.
export function savedState() {
  try {
    return JSON.parse(sessionStorage.getItem(location.pathname));
  } catch {
    return null;
  }
}

export function saveState(state) {
  try {
    sessionStorage.setItem(location.pathname, JSON.stringify(state));
  } catch {}
}
