// Shows the question of a `waiting` reply, and sends the person's answer. For any other reply it shows nothing.
// What a program wrote only ever becomes text nodes.

const main = document.querySelector("main");

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const paragraph = (text, className = "") => element("p", { className }, text);
const warning = (text) => paragraph(text, "warning");
const checkbox = (properties) => element("input", { type: "checkbox", ...properties });

function show(...children) {
  main.replaceChildren(element("div", {}, children));
  main.hidden = false;
}

function folded(summary, text) {
  return element("details", {}, element("summary", {}, summary), element("pre", {}, text));
}

function argumentList(args) {
  const entries = args.map(({ name, text, whole, changes }) => [
    element("dt", {}, name),
    element("dd", {}, element("code", {}, text), changes?.map(difference), whole && folded("Show all", whole)),
  ]);
  return args.length > 0 && element("dl", {}, entries);
}

function difference({ heading, lines }) {
  const kinds = { "+": "added", "-": "removed", "@": "quiet" };
  const marked = lines.map((line) => element("div", { className: kinds[line[0]] ?? "" }, line));
  return [paragraph(heading, "quiet"), lines.length > 0 && element("pre", {}, marked)];
}

function rowItem({ row, args, remark, warnings }, boxes) {
  const box = boxes.get(row);
  return element(
    "li",
    {},
    box && element("label", {}, box, String(row)),
    element("div", {}, remark && paragraph(remark, "remark"), argumentList(args), warnings.map(warning)),
  );
}

function groupSection({ tool, common, warnings, rows }, boxes) {
  return element(
    "section",
    {},
    element("h2", {}, `${rows.length} × ${tool}`),
    common.length > 0 && element("div", { className: "common" }, paragraph("Each with", "quiet"), argumentList(common)),
    warnings.map((text) => warning(`For each: ${text}`)),
    element("ul", {}, rows.map((row) => rowItem(row, boxes))),
  );
}

/** A scroll bar may be invisible, and the list would then seem to end where its box does. */
function countOfRowsBelow(list) {
  const count = paragraph("", "remark");
  function update() {
    const { bottom } = list.getBoundingClientRect();
    const below = [...list.querySelectorAll("li")].filter((row) => row.getBoundingClientRect().bottom > bottom + 2);
    count.textContent = below.length ? `↓ Scroll for ${below.length} more` : "";
  }
  list.addEventListener("scroll", update);
  const sizes = new ResizeObserver(() => requestAnimationFrame(update));
  for (const part of [list, ...list.children]) sizes.observe(part);
  return count;
}

function choice(box, label, ...details) {
  return element("div", { className: "choice" }, element("label", {}, box, label), details);
}

function ask(question, ticket) {
  const rows = question.groups.flatMap((group) => group.rows).filter(({ row }) => row).sort((a, b) => a.row - b.row);
  const boxes = new Map(rows.map(({ row }) => [row, checkbox({ checked: true, ariaLabel: `Send row ${row}` })]));
  const struck = () => rows.map(({ row }) => row).filter((row) => !boxes.get(row).checked);
  const [always, restOfRun] = [checkbox(), checkbox()];
  const reads = question.reads.map(({ tool }) => checkbox({ value: tool }));
  const approve = element("button", { className: "primary", onclick: () => answer(true) }, "Approve");
  const refuse = element("button", { onclick: () => answer(false) }, "Refuse");
  const problem = element("p", { className: "warning", role: "alert" });

  // A row that uses a struck row's answer goes with it, and comes back with it.
  function strike() {
    for (const { row, uses } of rows) {
      const box = boxes.get(row);
      const lacksSource = uses.some((source) => !boxes.get(source).checked);
      if (lacksSource !== box.disabled) Object.assign(box, { disabled: lacksSource, checked: !lacksSource });
    }
    const kept = rows.length - struck().length;
    approve.textContent = kept < rows.length ? `Approve ${kept} of ${rows.length}` : "Approve";
  }

  async function answer(isYes) {
    const terms = {
      skip: struck().join(","),
      always: always.checked,
      restOfRun: restOfRun.checked,
      reads: reads.filter((box) => box.checked).map((box) => box.value),
    };
    form.disabled = true;
    try {
      await conclude(await callTool("answer", { ticket, approve: isYes, ...(isYes && terms) }));
    } catch (error) {
      problem.textContent = error.message;
      form.disabled = false;
    }
  }

  const list = element(
    "div",
    { className: "rows", tabIndex: 0, onchange: strike },
    question.leftover.length > 0 && element(
      "div",
      { className: "leftover" },
      warning("The program has taken another course. These writes were sent before, and still stand:"),
      question.leftover.map((group) => groupSection(group, new Map())),
    ),
    question.groups.map((group) => groupSection(group, boxes)),
  );
  const form = element(
    "fieldset",
    {},
    element("h1", {}, question.heading),
    question.intent && paragraph(`The agent says: ${question.intent}`),
    question.notes.map((note) => paragraph(note, "note")),
    list,
    countOfRowsBelow(list),
    question.outlook.map((line) => paragraph(line, question.complete ? "quiet" : "warning")),
    question.rules.length > 0 && choice(
      always,
      "Always allow such calls",
      question.rules.map((rule) => element("code", {}, rule)),
      rows.length > 1 && paragraph("Narrowed to leave out any row that you strike.", "quiet"),
    ),
    question.reads.map(({ tool, text }, index) =>
      choice(reads[index], `Count ${tool} as a read from now on`, paragraph(text, "quiet"))
    ),
    choice(restOfRun, "Also approve whatever else this run does, unseen"),
    problem,
    element("div", { className: "buttons" }, approve, refuse),
  );
  show(form);
}

async function conclude({ outcome, forAgent }) {
  show(element("p", { role: "status" }, outcome));
  if (forAgent && !(await tellAgent(forAgent))) main.append(paragraph("Tell the agent to go on."));
}

await connect(async ({ structuredContent: reply, _meta }) => {
  const ticket = _meta?.["dagfuse/ticket"];
  if (!ticket && reply?.status !== "waiting") return;
  try {
    if (!ticket) throw new Error("This client did not pass on the question's ticket.");
    const state = await callTool("answer", { ticket });
    if (state.question) ask(state.question, ticket);
    else await conclude(state);
  } catch (error) {
    const elsewhere = [reply?.approval?.url, reply?.approval?.command].filter(Boolean);
    show(
      warning(`The question cannot be shown here. ${error.message}`),
      elsewhere.map((way, index) => paragraph([index ? "Or: " : "Answer it with: ", element("code", {}, way)])),
    );
  }
});
