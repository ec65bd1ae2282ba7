// Loaded before the first paint, so that a chosen theme doesn't flash.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-switch-theme]")) return;
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
  document.dispatchEvent(new Event("themechange"));
});
