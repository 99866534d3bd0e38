// Runs before the first paint, as a module would not, so that a chosen theme shows without a flash of the other.
try {
  document.documentElement.dataset.theme = localStorage.getItem('minnow.theme') ?? 'system';
} catch {
  // The browser forbids storage: the system's theme applies.
}
