// Choosing a task, by pointer or keyboard, marks it wherever it is drawn and marks its source.

const all = (selector) => [...document.querySelectorAll(selector)];

function markSource(spans) {
  const ranges = spans.split(" ").map((span) => span.split("-").map(Number));
  for (const piece of all(".code [data-at]")) {
    const at = Number(piece.dataset.at);
    piece.classList.toggle("marked", ranges.some(([start, end]) => start <= at && at < end));
  }
  bringIntoPane(document.querySelector(".code .marked")?.closest(".line"));
}

// Only the pane scrolls: where the code is below the timeline, the page must stay put.
function bringIntoPane(line) {
  const pane = line?.parentElement;
  if (line && (line.offsetTop < pane.scrollTop || line.offsetTop > pane.scrollTop + pane.clientHeight - 40)) {
    pane.scrollTop = line.offsetTop - pane.clientHeight / 3;
  }
}

// Where the code is already beside a task, following the task's link to it would only jolt the page.
function stayBeside(event) {
  const link = event.target.closest("a[href^='#L']");
  if (link?.closest("[data-task]") && getComputedStyle(document.querySelector(".side")).position === "sticky") {
    event.preventDefault();
  }
}

function choose({ target }) {
  const chosen = target.closest("[data-task]");
  if (!chosen) return;
  const { task, spans } = chosen.dataset;
  for (const element of all("[data-task]")) {
    const isTwin = task !== "" && element.dataset.task === task && !element.closest("#calls");
    element.classList.toggle("chosen", element === chosen || isTwin);
  }
  for (const edge of all("[data-ends]")) edge.classList.toggle("chosen", edge.dataset.ends.split(" ").includes(task));
  markSource(spans);
}

// j and k step through rows; / goes to the search box.
function shortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const rows = all(".list .main > a, .row > summary");
  const step = { j: 1, k: -1 }[event.key];
  const next = event.key === "/"
    ? document.querySelector("[type=search]")
    : step && rows[rows.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

if (!location.hash) bringIntoPane(document.querySelector(".line.failed"));
document.addEventListener("click", stayBeside);
document.addEventListener("click", choose);
document.addEventListener("focusin", choose);
document.addEventListener("keydown", shortcut);
