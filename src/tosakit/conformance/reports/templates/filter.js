// Narrows the list of tests by the search box, a total, and a cell of the matrix.
"use strict";

const search = document.getElementById("search");
const tests = Array.from(document.querySelectorAll(".test"), (element) => {
  const { operator, type } = element.dataset;
  const path = element.querySelector(".name").title;
  const line = element.querySelector(".line").textContent;
  return { element, text: `${operator} ${type} ${path} ${line}`.toLowerCase() };
});
const pressed = () => Array.from(document.querySelectorAll("[aria-pressed=true]"));

function update() {
  const words = search.value.toLowerCase().split(/\s+/);
  const wanted = pressed().flatMap((button) => Object.entries(button.dataset));
  let shown = 0;
  for (const { element, text } of tests) {
    const matches =
      words.every((word) => text.includes(word)) &&
      wanted.every(([key, value]) => element.dataset[key] === value);
    element.hidden = !matches;
    shown += matches;
  }
  const scope = wanted.map(([, value]) => `, ${value}`).join("");
  document.getElementById("shown").textContent = `${shown} of ${tests.length}${scope}`;
  document.getElementById("clear").hidden = !wanted.length && !search.value;
}

for (const group of document.querySelectorAll("#totals, #matrix")) {
  group.addEventListener("click", ({ target }) => {
    const clicked = target.closest("button");
    if (!clicked) return;
    const wasPressed = clicked.ariaPressed === "true";
    for (const button of pressed()) if (group.contains(button)) button.ariaPressed = "false";
    clicked.ariaPressed = String(!wasPressed);
    update();
    document.getElementById("controls").scrollIntoView({ block: "nearest" });
  });
}
document.getElementById("clear").addEventListener("click", () => {
  for (const button of pressed()) button.ariaPressed = "false";
  search.value = "";
  update();
});
search.addEventListener("input", update);
document.querySelector("details[data-outcome]:not([data-outcome=pass])")?.setAttribute("open", "");
update();
