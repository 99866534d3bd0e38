// This is a classic script and not a module, so it runs before the first paint and the wrong theme never flashes.
try {
  document.documentElement.dataset.theme = localStorage.getItem('minnow.theme') ?? 'system';
} catch {
  // The browser forbids storage: the system's theme applies.
}
