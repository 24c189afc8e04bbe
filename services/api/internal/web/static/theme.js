// A blocking script, so that a chosen theme applies before the first paint.
(() => {
  const root = document.documentElement;
  const remember = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null; // Storage is blocked: the choice lasts for this visit.
    }
  };
  root.dataset.theme = remember((storage) => storage.getItem('theme')) ?? '';
  const system = matchMedia('(prefers-color-scheme: dark)');
  const other = () => ((root.dataset.theme || (system.matches ? 'dark' : 'light')) === 'dark' ? 'light' : 'dark');

  addEventListener('DOMContentLoaded', () => {
    const button = document.getElementById('theme');
    const label = () => {
      button.textContent = other() === 'dark' ? 'Dark' : 'Light';
      button.setAttribute('aria-label', `Switch to the ${other()} theme`);
    };
    button.addEventListener('click', () => {
      root.dataset.theme = other();
      remember((storage) => storage.setItem('theme', root.dataset.theme));
      label();
    });
    system.addEventListener('change', label);
    label();
  });
})();
