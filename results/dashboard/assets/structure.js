// The cores' structure side by side: each value with its curve, and forwarding as a heat map.
"use strict";

const OUTCOMES = ["renamed", "forwarded", "failed", "unknown"];

start(async (site) => {
  const probed = await load("structure");
  const cpus = site.columns
    .map((column) => ({ column, values: new Map(probed[column.index].map((one) => [one.name, one])) }))
    .filter(({ values }) => values.size);
  if (!cpus.length)
    return emptyState(
      "No core has been probed",
      "Find the sizes of this CPU's buffers and caches, then build the site again.",
      "opbench probe\nopbench dashboard -o site",
    );
  const all = [...new Map(cpus.flatMap(({ values }) => [...values])).values()];
  const plainValues = all.filter((one) => !one.widths && !one.fusion);
  const opened = view.get("value") || plainValues.find((one) => one.curve.length)?.name;
  const groups = [...new Set(plainValues.map((one) => one.group))];
  const card = (group) =>
    section(capital(group || "structure"), valueTable(plainValues.filter((one) => one.group === group), cpus, opened));
  return [
    heading("Structure", "Found by timing alone. Choose a value to see its curve. A ? marks what is unstable."),
    groups.map(card),
    all.some((one) => one.fusion) && fusionCard(cpus),
    all.some((one) => one.widths) && forwardingCard(all, cpus),
  ];
});

function capital(text) {
  return text[0].toUpperCase() + text.slice(1);
}

function sideBySide(first, cpus, rows) {
  const name = ({ column }) => h("th", { scope: "col", title: column.detail }, column.name, " ", badge(column));
  const head = h("thead", {}, h("tr", {}, h("th", { scope: "col" }, first), cpus.map(name)));
  const style = `--cpus: ${cpus.length}`;
  return h("div.scroll.sides", {}, h("table", { style }, head, h("tbody", {}, rows)));
}

function valueTable(values, cpus, opened) {
  const rows = values.map(({ name }) => {
    const found = cpus.map(({ column, values: own }) => ({ column, value: own.get(name) }));
    const cells = found.map(({ value }) => h("td", {}, value && valueText(value)));
    const timed = found.filter(({ value }) => value?.curve.length);
    if (!timed.length) return h("tr", {}, h("th", { scope: "row" }, name), cells);
    const holder = h("div.curve");
    const below = h("tr", { hidden: true }, h("td", { colspan: cpus.length + 1 }, holder));
    const button = h("button.opener", { type: "button", "aria-expanded": "false" }, name);
    const toggle = () => {
      below.hidden = !below.hidden;
      button.setAttribute("aria-expanded", !below.hidden);
      if (!holder.firstChild) fill(holder, curvePlot(name, timed), remarks(found));
    };
    button.onclick = () => {
      toggle();
      view.set({ value: below.hidden ? "" : name });
    };
    if (name === opened) toggle();
    return [h("tr", {}, h("th", { scope: "row" }, button), cells), below];
  });
  return sideBySide("Value", cpus, rows);
}

function valueText({ value, text, stable, note }) {
  const shown = value === null && note ? h("span.muted.small", {}, note) : text;
  return h(stable ? "span" : "span.unsteady", { title: note }, shown, !stable && " ?");
}

function remarks(found) {
  const line = ({ column, value }) =>
    value && h("li", {}, `${column.name}, run ${value.run}${value.note ? `: ${value.note}` : ""}`);
  return h("ul.muted.small", {}, found.map(line));
}

function curvePlot(name, timed) {
  const isWide = (at) => {
    const numbers = timed.flatMap(({ value }) => value.curve.map((point) => point[at]));
    return Math.min(...numbers) > 0 && Math.max(...numbers) > 20 * Math.min(...numbers);
  };
  const trace = ({ column, value }) => ({
    x: value.curve.map(([x]) => x),
    y: value.curve.map(([, y]) => y),
    name: plain(`${column.name}: ${value.text}${value.stable ? "" : " ?"}`),
    mode: "lines+markers",
    line: { color: seriesColour(column.index), width: 1.5 },
    marker: { size: 4, symbol: SYMBOLS[column.index % SYMBOLS.length] },
    hovertemplate: "%{x:,}: %{y} cycles<extra></extra>",
  });
  const knee = ({ column, value }) => ({
    type: "line",
    x0: value.knee,
    x1: value.knee,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: seriesColour(column.index), width: 1.5, dash: "dot" },
  });
  const scale = (at) => (isWide(at) ? { type: "log", dtick: innerWidth < 600 || !at ? 1 : "D2" } : {});
  return plot(`The curve of ${name}, with a dotted line at its knee`, () => ({
    traces: timed.map(trace),
    x: { title: { text: plain(timed[0].value.axis) }, ...scale(0) },
    y: { title: { text: "cycles" }, rangemode: "tozero", ...scale(1) },
    shapes: timed.filter(({ value }) => value.knee !== null).map(knee),
  }));
}

function fusionCard(cpus) {
  const pairsOf = ({ values }) => [...values.values()].filter((one) => one.fusion);
  const firsts = new Set(cpus.flatMap(pairsOf).map((one) => one.fusion[0]));
  const cell = (cpu, first) => {
    const own = pairsOf(cpu).filter((one) => one.fusion[0] === first);
    const having = (test) => own.filter(test).map((one) => one.fusion[1]).join(" ");
    const unknown = having((one) => !one.stable || one.value === null);
    const fused = having((one) => one.stable && one.value === 1);
    const none = own.length > 0 && !fused && !unknown && h("span.muted", {}, "none");
    return h("td", {}, fused, none, unknown && h("div.unsteady", {}, `${unknown} ?`));
  };
  const row = (first) => h("tr", {}, h("th", { scope: "row" }, first), cpus.map((cpu) => cell(cpu, first)));
  return section("What fuses with what follows it", sideBySide("First", cpus, [...firsts].map(row)));
}

function forwardingCard(all, cpus) {
  const stores = [...new Set(all.filter((one) => one.widths).map((one) => String(one.widths[0])))];
  const maps = h("div.heat-maps");
  const show = () => fill(maps, cpus.map((cpu) => heatMap(cpu, stores.includes(view.get("store")) && view.get("store"))));
  const choices = [["", "Every store, at offset 0"], ...stores.map((x) => [x, `${count(+x, "byte")}, at every offset`])];
  const choose = (store) => {
    view.set({ store });
    show();
  };
  show();
  return section(
    "Forwarding",
    h("p.muted", {}, "Cycles from a store to a load. Between a general and a vector register, they include a move back."),
    h("div.controls", {}, select("Store", choices, view.get("store"), choose)),
    h("div.legend", {}, OUTCOMES.map((outcome) => h(`span.heat.${outcome}`, {}, outcome))),
    maps,
  );
}

/** Loads by their bytes, against the stores' bytes, or against the offsets within one store. */
function heatMap({ column, values }, store) {
  const own = [...values.values()].filter((one) => one.widths && (!store || one.widths[0] === +store));
  const cells = own.flatMap(({ widths: [stored, loaded], curve, outcomes }) =>
    curve.slice(0, store ? undefined : 1).map(([offset, cycles], at) => {
      const outcome = OUTCOMES.includes(outcomes[at]) ? outcomes[at] : "unknown";
      return { across: store ? offset : stored, loaded, cycles, outcome };
    }),
  );
  if (!cells.length) return null;
  const [across, loads] = ["across", "loaded"].map((key) => [...new Set(cells.map((cell) => cell[key]))]);
  const cell = (loaded, x) => {
    const one = cells.find((other) => other.loaded === loaded && other.across === x);
    if (!one) return h("td");
    return h(`td.heat.${one.outcome}`, { title: one.outcome }, one.cycles.toFixed(one.cycles < 0.95 ? 1 : 0));
  };
  const head = h("tr", {}, h("th", {}, store ? "offset" : "store"), across.map((x) => h("th", { scope: "col" }, x)));
  const row = (loaded) => h("tr", {}, h("th", { scope: "row" }, `load ${loaded}`), across.map((x) => cell(loaded, x)));
  const table = h("table", {}, h("thead", {}, head), h("tbody", {}, loads.map(row)));
  return h("div", {}, h("h3", {}, column.name, " ", badge(column)), h("div.scroll", {}, table));
}
