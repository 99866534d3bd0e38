// The user's choices. A browser may forbid storage; they then last until the page is closed.

/** @type {Map<string, string>} */
const chosen = new Map();

/** @param {string} name */
export function preference(name) {
  try {
    return chosen.get(name) ?? localStorage.getItem(`minnow.${name}`) ?? '';
  } catch {
    return '';
  }
}

/** @param {string} name @param {string} value */
export function setPreference(name, value) {
  chosen.set(name, value);
  try {
    localStorage.setItem(`minnow.${name}`, value);
  } catch {
    // The map above has it.
  }
}
