// Selecting rows in the conversation list.

document.addEventListener("change", ({ target }) => {
  const form = target.closest(".results");
  if (!form) return;
  const all = form.querySelector("[data-select-all]");
  const boxes = [...form.querySelectorAll("[name=ids]")];
  if (target === all) boxes.forEach((box) => (box.checked = all.checked));
  const chosen = boxes.filter((box) => box.checked).length;
  all.checked = chosen === boxes.length;
  all.indeterminate = chosen > 0 && !all.checked;
  form.querySelector("output").value = `${chosen} selected`;
});
