// Behaviour that any page gets from an attribute:
//   data-copy="#id"    a button that copies that element's text
//   data-confirm="…"   a form or submit button that asks first
//   data-row           an item that j and k step through
//   data-key="r"       a field that this key leads to, or a button or link that it presses
//   data-live          an htmx form whose empty fields stay out of the URL

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button || button.dataset.copied) return;
  const source = document.querySelector(button.dataset.copy);
  // Plain HTTP has no clipboard, so there the text is selected for the user to copy.
  if (!navigator.clipboard) return getSelection().selectAllChildren(source);
  await navigator.clipboard.writeText(source.textContent);
  const label = [...button.childNodes];
  button.dataset.copied = button.textContent = "Copied";
  setTimeout(() => {
    button.replaceChildren(...label);
    delete button.dataset.copied;
  }, 1200);
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("htmx:configRequest", ({ detail: { elt, formData } }) => {
  if (!("live" in elt.dataset)) return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

function step(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const row = rows[rows.indexOf(document.activeElement.closest("[data-row]")) + by];
  (row?.matches("[tabindex]") ? row : row?.querySelector("a"))?.focus();
}

const keys = {
  "/": () => document.querySelector("input[type=search]")?.focus(),
  "?": () => document.querySelector("#keys").showModal(),
  j: () => step(1),
  k: () => step(-1),
};

document.addEventListener("keydown", (event) => {
  const shortcut = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
  if (event.target.matches("input:not([type=checkbox]), select, textarea")) {
    if (event.key === "Escape") event.target.blur();
  } else if ((shortcut || event.key in keys) && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    if (!shortcut) keys[event.key]();
    else if (shortcut.matches("input, textarea")) shortcut.focus();
    else if (!event.repeat) shortcut.click();
  }
});

// On a phone, the menu and the tabs scroll sideways.
for (const link of document.querySelectorAll("nav [aria-current=page]")) {
  const nav = link.closest("nav");
  nav.scrollLeft += Math.max(0, link.getBoundingClientRect().right + 24 - nav.getBoundingClientRect().right);
}

const toast = document.querySelector("#toast");
const complain = (text) => Object.assign(toast, { textContent: text, hidden: false });
document.addEventListener("htmx:sendError", () => complain("The server did not answer. Check the connection, and try again."));
document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => complain(`That failed: ${xhr.status} ${xhr.statusText}`));
document.addEventListener("htmx:afterSwap", () => (toast.hidden = true));
