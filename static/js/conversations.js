// Selecting rows in the conversation list. The selection outlasts paging and filtering, in this tab.

const STORED_AS = "selected-conversations";
const MOST = 900; // A form may hold 1,000 fields.
const selected = new Set(JSON.parse(sessionStorage.getItem(STORED_AS)) ?? []);

const boxesOf = (form) => [...form.querySelectorAll("[type=checkbox][name=ids]")];
const store = () => sessionStorage.setItem(STORED_AS, JSON.stringify([...selected]));

function show() {
  const form = document.querySelector(".results");
  if (!form) return;
  const boxes = boxesOf(form);
  for (const box of boxes) box.checked = selected.has(box.value);
  const here = new Set(boxes.filter((box) => box.checked).map((box) => box.value));
  const elsewhere = [...selected].filter((id) => !here.has(id));
  const hidden = (value) => Object.assign(document.createElement("input"), { type: "hidden", name: "ids", value });
  form.querySelector("[data-elsewhere]").replaceChildren(...elsewhere.map(hidden));
  const all = form.querySelector("[data-select-all]");
  all.checked = here.size === boxes.length;
  all.indeterminate = here.size > 0 && !all.checked;
  const remarks = [elsewhere.length && `${elsewhere.length} not on this page`, selected.size === MOST && "the most at once"];
  form.querySelector("output").value = [`${selected.size} selected`, ...remarks.filter(Boolean)].join(", ");
}

document.addEventListener("change", ({ target }) => {
  const form = target.closest(".results");
  if (!form) return;
  for (const box of "selectAll" in target.dataset ? boxesOf(form) : [target]) {
    if (!target.checked) selected.delete(box.value);
    else if (selected.size < MOST) selected.add(box.value);
  }
  store();
  show();
});

document.addEventListener("click", ({ target }) => {
  if (!target.closest("[data-select-none]")) return;
  selected.clear();
  store();
  show();
});

// The page stays after a download, and its ticks with it. Any other action has used them up.
document.addEventListener("submit", ({ target, submitter }) => {
  if (target.matches(".results") && !("download" in submitter.dataset)) sessionStorage.removeItem(STORED_AS);
});

document.addEventListener("htmx:afterSettle", show);
show();
