// The user's preferences. If the browser forbids localStorage, they last until the page is closed.

/** @type {Map<string, string>} */
const inMemory = new Map();

/** @param {string} name */
export function preference(name) {
  try {
    return inMemory.get(name) ?? localStorage.getItem(`minnow.${name}`) ?? '';
  } catch {
    return '';
  }
}

/** @param {string} name @param {string} value */
export function setPreference(name, value) {
  inMemory.set(name, value);
  try {
    localStorage.setItem(`minnow.${name}`, value);
  } catch {
    // The value is still in memory.
  }
}
