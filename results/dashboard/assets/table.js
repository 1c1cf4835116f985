// Every form against the chosen CPUs and models.
"use strict";

const COLUMNS_AT_FIRST = 6;
const ROWS_AT_A_TIME = 20;
const WAYS = [
  ["", "any"],
  ["slower", "slower only"],
  ["faster", "faster only"],
];

start(async (site) => {
  const [allForms, notations] = await Promise.all([
    load("forms"),
    load("notations"),
    loadScript("assets/names.js"),
    loadScript("assets/table-rows.js"),
  ]);
  const targets = [...new Set(site.columns.map((column) => column.target))];
  const named = site.columns.find((column) => view.get("cpus").split(",").includes(column.key));
  const target = named?.target ?? (targets.includes(view.get("isa")) ? view.get("isa") : targets[0]);
  const available = site.columns.filter((column) => column.target === target);
  const everyForm = allForms.map(searchable);
  const namesOf = (isa) =>
    new Names(
      everyForm.filter((form) => form.target === isa),
      notations[isa],
    );
  const names = namesOf(target);
  const { forms } = names;
  if (view.get("open")) {
    view.set({ open: "" });
    const [form, another] = firstFound([target, ...targets], (isa) => namesOf(isa).find(view.get("q")));
    if (form && !another) location.replace(linkTo("form", { form: form.name, isa: form.target }));
    else if (form && form.target !== target)
      location.replace(linkTo("table", { q: view.get("q"), isa: form.target }));
  }

  const grid = h("div.grid", { tabindex: 0, role: "region", "aria-label": "Forms" });
  const fadeEdge = () =>
    grid.classList.toggle("cut", grid.scrollWidth - grid.scrollLeft > grid.clientWidth + 1);
  const widths = new ResizeObserver(fadeEdge);
  grid.addEventListener("scroll", fadeEdge, { passive: true });
  const status = h("span", { role: "status" });
  const baseField = h("span.against");
  const legend = h("div");
  const differ = toggle("Only those that differ", "differ", change, { sort: "" });
  let columns, rows, kept, matches;
  let turns = 0;

  async function chooseColumns() {
    const turn = ++turns;
    const chosen = chosenColumns(available);
    const base = chosen.find((column) => column.key === view.get("base")) ?? chosen[0];
    const loaded = await loadRows(forms, chosen, base);
    if (turn !== turns) return; // The reader has chosen again since.
    [columns, rows] = [chosen, loaded];
    const focused = [...baseField.querySelectorAll("select")].indexOf(document.activeElement);
    const options = columns.map((column) => [column.key, column.name]);
    fill(
      baseField,
      columns.length > 1 && [
        select("Compare with", options, base.key, (key) => change({ base: key }, chooseColumns)),
        select("Keep", WAYS, view.get("way"), (way) => change({ way, ...(way && { sort: "" }) })),
      ],
    );
    baseField.querySelectorAll("select")[focused]?.focus();
    differ.hidden = columns.length < 2;
    const colours =
      columns.length > 1 && !base.emulated
        ? [true, false].map((slower) => [
            direction(slower, slower ? "slower" : "faster"),
            `than ${base.name}`,
          ])
        : [];
    fill(legend, figureLegend(...colours, [h("span.figure", {}, "1 – 3"), "range over operand pairs"]));
    showRows();
  }

  function showRows() {
    matches = namedBy(view.get("q"), names);
    kept = sortRows(filterRows(rows, columns, matches), columns, matches);
    status.textContent =
      kept.length === rows.length
        ? count(rows.length, "form")
        : `${count(kept.length)} of ${count(rows.length, "form")}`;
    // Otherwise a column of unstable figures would seem to differ from no other.
    const compared = keepsDifferences(columns) ? columns : [];
    for (const { name, counts } of compared.filter((column) => column.counts.unstable))
      status.append(`; not compared in ${name}: ${count(counts.unstable, "unstable figure")}`);
    const sortedBy = grid.contains(document.activeElement) && document.activeElement.dataset.sort;
    drawGrid(grid, kept, columns, (sort) => change({ sort }));
    if (!kept.length && columns.length) grid.firstChild.append(...whyNothing(names, matches));
    widths.disconnect();
    for (const element of [grid, grid.firstChild]) widths.observe(element);
    if (sortedBy)
      [...grid.querySelectorAll("button")].find((button) => button.dataset.sort === sortedBy).focus();
  }

  function openNamed() {
    if (kept.length === 1 || (matches.size === 1 && matches.has(kept[0]?.form)))
      grid.querySelector("tbody a").click();
  }

  // The columns go into the URL too, so that a link shows the same once the site has more CPUs.
  function change(changes, redraw = showRows) {
    view.set({ cpus: view.get("cpus") || columns.map((column) => column.key).join(), ...changes });
    redraw();
  }

  await chooseColumns();
  const missing = view
    .get("cpus")
    .split(",")
    .concat(view.get("cpus").includes(view.get("base")) ? [] : view.get("base"))
    .filter((key) => key && key !== "none" && !available.some((column) => column.key === key));
  const isa =
    targets.length > 1 &&
    select(
      "ISA",
      targets.map((name) => [name, name]),
      target,
      (name) => (location.hash = new URLSearchParams({ isa: name })),
    );
  document.body.classList.add("full");
  return [
    h("h1.unseen", {}, "Table"),
    missing.length > 0 &&
      h("p.notice", {}, `The link names ${missing.join(", ")}, which this site does not have for ${target}.`),
    h(
      "div.controls",
      {},
      searchField(change, openNamed),
      isa,
      filters(forms, change),
      baseField,
      h(
        "div.toggles",
        {},
        differ,
        available.some((column) => column.hasPorts || column.hasUops) &&
          toggle("Ports and µops", "ports", change),
      ),
    ),
    columnChooser(available, columns, (keys) =>
      change({ isa: targets.length > 1 && target, cpus: keys.join() || "none" }, chooseColumns),
    ),
    grid,
    h("div.foot", {}, status, legend),
  ];
});

/** Either the search names nothing, or what it names is not shown. */
function whyNothing(names, matches) {
  const query = view.get("q");
  if (!query.trim()) return [];
  if (matches.size || names.forms.some(searchFor(query, names.forms)))
    return [" The filters or the chosen CPUs leave out what the search finds."];
  const link = (q) =>
    h("a.form", { href: linkTo("table", { ...Object.fromEntries(view.parameters), q }) }, q);
  return names.nearest(query).flatMap((name, at) => [at ? "; " : " The nearest: ", link(name)]);
}

function chosenColumns(available) {
  const keys = view.get("cpus").split(",");
  const chosen = available.filter((column) => keys.includes(column.key));
  const real = available.filter((column) => !column.emulated);
  return chosen.length || view.get("cpus") === "none"
    ? chosen
    : (real.length ? real : available).slice(0, COLUMNS_AT_FIRST);
}

function searchField(change, onenter) {
  const input = h("input", {
    type: "search",
    value: view.get("q"),
    placeholder: "imul r64, r64 or _mm256_fmadd_ps",
    autocapitalize: "off",
    spellcheck: "false",
    "aria-keyshortcuts": "/",
    oninput: () => change({ q: input.value }),
    onkeydown: (event) => event.key === "Enter" && onenter(),
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    input.select();
  });
  return h("label.field.search", {}, h("span", {}, "Search"), input);
}

function filters(forms, change) {
  const options = (values) =>
    [...new Set(values)].filter(Boolean).sort(new Intl.Collator("en", { numeric: true }).compare);
  const filter = (label, name, values) => {
    const choices = [["", "any"], ...options([...values, view.get(name)]).map((value) => [value, value])];
    if (name === "without") choices[0][1] = "–";
    return select(label, choices, view.get(name), (value) => change({ [name]: value }));
  };
  const operands = forms.flatMap((form) => form.operands);
  return [
    filter(
      "Extension",
      "ext",
      forms.map((form) => form.extension),
    ),
    filter("With operand", "with", operands),
    filter("Without", "without", operands),
  ];
}

/** `more` has what else changes in the view when it is switched on. */
function toggle(label, name, change, more) {
  const onchange = ({ target }) => change(target.checked ? { [name]: "1", ...more } : { [name]: "" });
  const box = h("input", { type: "checkbox", checked: Boolean(view.get(name)), onchange });
  return h("label.choice", {}, box, label);
}

function columnChooser(available, chosen, onchange) {
  const boxes = available.map((column) =>
    h("input", { type: "checkbox", value: column.key, checked: chosen.includes(column) }),
  );
  const labels = available.map((column, at) =>
    h("label.chip", { title: column.detail }, boxes[at], column.name, badge(column)),
  );
  const changed = () => onchange(boxes.filter((box) => box.checked).map((box) => box.value));
  return h("div.chooser", { role: "group", "aria-label": "CPUs and models", onchange: changed }, labels);
}

/** Draws the first rows, and more as the reader nears the end. Drawing them all would make typing lag. */
function drawGrid(grid, rows, columns, onsort) {
  grid.observer?.disconnect();
  grid.place = { save: () => null, restore() {} };
  if (!rows.length) {
    fill(grid, h("p.nothing", {}, columns.length ? "No form matches." : "Choose a CPU or a model above."));
    return;
  }
  const body = h("tbody");
  const more = h("button.more", { type: "button", onclick: drawMore }, "Show more");
  function drawMore() {
    const drawn = body.rows.length;
    body.append(...rows.slice(drawn, drawn + ROWS_AT_A_TIME).map((row) => gridRow(row, columns)));
    more.hidden = body.rows.length === rows.length;
    grid.observer.unobserve(more); // Observing afresh reports again, if the end is still in sight.
    if (!more.hidden) grid.observer.observe(more);
  }
  grid.observer = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && drawMore(), {
    root: grid,
    rootMargin: "200px",
  });
  drawMore();
  fill(grid, h("table", {}, gridHead(columns, onsort), body), more);
  grid.scrollTop = 0;
  grid.place = {
    save: () => [body.rows.length, grid.scrollLeft, grid.scrollTop],
    restore([drawn, left, top]) {
      while (body.rows.length < Math.min(drawn, rows.length)) drawMore();
      grid.scrollTo(left, top);
    },
  };
}

function showsPorts(column) {
  return Boolean(view.get("ports")) && (column.hasPorts || column.hasUops);
}

function gridHead(columns, onsort) {
  const sortable = (selector, attributes, sort, text) => {
    const order = { [sort]: "ascending", [`-${sort}`]: "descending" }[sortOrder(columns)];
    const descends = order ? order === "ascending" : sort === "difference";
    const onclick = () => onsort(descends ? `-${sort}` : sort);
    const button = h("button", { type: "button", "data-sort": sort, onclick }, text);
    return h(selector, { scope: "col", "aria-sort": order, ...attributes }, button);
  };
  const title = (column) =>
    h(
      "th.group",
      { scope: "colgroup", colspan: showsPorts(column) ? 3 : 2 },
      column.name,
      " ",
      badge(column),
      h("div.muted", { title: column.detail }, column.detail),
    );
  const measures = (column) => [
    sortable("th.number.first", {}, `${column.key}.latency`, "Latency"),
    sortable("th.number", { title: "Cycles per instruction" }, `${column.key}.throughput`, [
      h("span.wide", {}, "Throughput"),
      h("span.narrow", {}, "Thr."),
    ]),
    showsPorts(column) && h("th", { scope: "col" }, column.hasPorts ? "Ports" : "µops"),
  ];
  return h(
    "thead",
    {},
    h(
      "tr",
      {},
      sortable("th.name", { rowspan: 2 }, "form", "Form"),
      sortable("th.wide", { rowspan: 2 }, "extension", "Extension"),
      columns.length > 1 &&
        sortable("th.largest", { rowspan: 2, title: "The row's largest difference" }, "difference", "Worst"),
      columns.map(title),
    ),
    h("tr", {}, columns.map(measures)),
  );
}

function gridRow({ form, cells, baseCell, differences }, columns) {
  const group = (column, at) => {
    const cell = cells[at];
    const span = { colspan: showsPorts(column) ? 3 : 2 };
    if (!cell) return h("td.first", span);
    if (cell.status) return h("td.first.absent", { ...span, title: cell.reason }, cell.status);
    const ports = cell.ports ?? (cell.uops != null && count(cell.uops, "µop"));
    return [
      MEASURES.map((measure) => {
        const difference = largestOf(differences[at].filter(([name]) => name.startsWith(measure)));
        const element = gridCell(cell[measure], baseCell?.[measure], difference, measure, column);
        if (measure === "latency" && cell.full) element.append(fullScheduler(cell.full));
        return element;
      }),
      showsPorts(column) && h("td.ports", {}, ports),
    ];
  };
  const link = formLink(
    form.name,
    columns[
      Math.max(
        0,
        cells.findIndex((cell) => cell && !cell.status),
      )
    ],
  );
  return h(
    "tr",
    {},
    h("th.name", { scope: "row" }, link, cells.some((cell) => cell?.trapped) && [" ", trappedBadge()]),
    h("td.muted.wide", {}, form.extension),
    columns.length > 1 && h("td.largest", {}, largestChange(largestOf(differences.flat()))),
    columns.map(group),
  );
}

function largestChange(difference) {
  if (!difference) return null;
  const [, size, before, after] = difference;
  return direction(size > 0, changeText(before.cycles ?? 0, after.cycles ?? 0));
}

function gridCell(figures, baseFigures, difference, measure, column) {
  const selector = `td.number${measure === "latency" ? ".first" : ""}${column.emulated ? ".emulated" : ""}`;
  if (!difference) return h(selector, { title: datesOf(figures, column) || null }, figureRange(figures));
  const [name, size, before, after] = difference;
  const slower = size > 0;
  const title = `${arrows(name)}: ${oneFigure(after).textContent} against ${oneFigure(before).textContent}`;
  const mark = h(
    "span.mark",
    { role: "img", "aria-label": slower ? "slower" : "faster" },
    slower ? "▲" : "▼",
  );
  // The mark is of one figure. If a cell shows a range or another figure, that one gets a line of its own.
  const shows = (some, one) => h("span", {}, figureRange(some)).textContent === oneFigure(one).textContent;
  const content =
    shows(figures, after) && shows(baseFigures, before)
      ? [mark, oneFigure(after)]
      : [figureRange(figures), h("div.small", {}, mark, oneFigure(after), " vs ", oneFigure(before))];
  const tooltip = `${title}\n${datesOf(figures, column)}`;
  return h(`${selector}.${slower ? "slower" : "faster"}`, { title: tooltip }, content);
}
