// Keeps the count on a question's Approve button. The style sheet decides which rows go with an unticked one.

function count(form) {
  const isTicked = (slot) => form.querySelector(`.slot-${slot} input`).checked;
  const here = [...form.querySelectorAll(".asked input:checked")]
    .filter((box) => getComputedStyle(box).visibility === "visible");
  const sent = JSON.parse(form.dataset.elsewhere)
    .reduce((sum, [slots, rows]) => sum + (slots.every(isTicked) ? rows : 0), here.length);
  const total = Number(form.dataset.total);
  const [part, whole] = [sent, total].map((number) => number.toLocaleString("en"));
  const button = form.querySelector(".decide .primary");
  button.textContent = `Approve ${sent < total ? `${part} of ` : ""}${whole} ${total === 1 ? "call" : "calls"}`;
  button.disabled = sent === 0;
}

const countAll = () => document.querySelectorAll(".question[data-total]").forEach(count);

for (const event of ["change", "pageshow", "replaced"]) addEventListener(event, countAll);

// The rules unfold below their box, where the bar with Approve may cover them.
addEventListener("change", ({ target }) => {
  if (target.name === "always") target.form.querySelector(".offered").scrollIntoView({ block: "nearest" });
});
