// LLVM's models against the hardware: how much agrees, where not, and whether it is getting better.
"use strict";

start(async (site) => {
  if (!site.checks.length) {
    return emptyState(
      "No model to compare yet",
      "Ask llvm-mca what it predicts for a sweep of real hardware, then build the site again. Do so with several LLVM versions to see how the model moves.",
      "opbench check latest\nopbench dashboard -o site",
    );
  }
  const checks = site.checks.map((check, index) => ({
    ...check,
    index,
    hardware: site.columns[check.hardware],
    model: site.columns[check.model],
  }));
  const content = h("div.stack");
  const controls = h("div.controls");

  async function show(focused) {
    const hardware = (checks.find((check) => check.hardware.key === view.get("cpu")) ?? checks[0]).hardware;
    if (!["latency", "throughput"].includes(view.get("show"))) view.parameters.delete("show");
    const versions = checks
      .filter((check) => check.hardware === hardware)
      .map((check) => ({ ...check, ...check.only[view.get("show")] }));
    const check = versions.find((one) => one.model.key === view.get("model")) ?? versions.at(-1);
    const choose = (name, at) => (value) => {
      const model = name === "cpu" ? "" : view.get("model") && check.model.key;
      view.set({ cpu: hardware.key, model, spot: "", class: "", [name]: value });
      show(at);
    };
    const cpus = [...new Set(checks.map((one) => one.hardware))].map((column) => [
      column.key,
      columnTitle(column),
    ]);
    const measures = [
      ["", "Both"],
      ["latency", "Latency"],
      ["throughput", "Throughput"],
    ];
    fill(
      controls,
      select("Hardware", cpus, hardware.key, choose("cpu", 0)),
      select(
        "Model",
        versions.map(({ model }) => [model.key, model.name]),
        check.model.key,
        choose("model", 1),
      ),
      select("Figures", measures, view.get("show"), choose("show", 2)),
    );
    controls.querySelectorAll("select")[focused]?.focus();
    const pairsOf = async (one) =>
      (await load(`check-${one.index}`)).filter((pair) => pair.figure.startsWith(view.get("show")));
    const pairs = await pairsOf(check);
    const original = versions.find((one) => one.model.index === check.original);
    const before = original && (await pairsOf(original));
    fill(
      content,
      staleNotice("cpu", hardware, site, "has no model") ??
        staleNotice("model", check.model, site, `is no model of ${hardware.name}`),
      h(
        "div.pair",
        {},
        h(
          "div.stack",
          {},
          agreementSection(pairs, check, original && !original.cannotTell && before),
          pairs.length > 0 && scatterSection(pairs, check),
        ),
        h("div.stack", {}, versionSection(versions, check), !check.cannotTell && extensionSection(pairs, check)),
      ),
      pairs.some((pair) => pair.class) && classSection(pairs, check, before),
      worstSection(pairs, check),
    );
  }

  await show();
  const subtitle = "What LLVM predicts, beside what was measured. Unstable figures are left out.";
  return [h("div.heading.split", {}, heading("Model against hardware", subtitle), controls), content];
});

function share(pairs) {
  return pairs.filter((pair) => pair.agrees).length / pairs.length;
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(key(item))) groups.set(key(item), []);
    groups.get(key(item)).push(item);
  }
  return groups;
}

/** `before` has the original's figures if the model is a patched one. */
function agreementSection(pairs, check, before) {
  const of = (measure, all) => all.filter((pair) => pair.figure.startsWith(measure));
  const tile = (title, measure, among = of(measure, pairs), earlier = of(measure, before || [])) =>
    among.length > 0 &&
    h(
      "div.tile",
      {},
      h("div.big", {}, percent(share(among))),
      h("div.muted", {}, `of ${count(among.length)} ${title}`),
      earlier.length > 0 && h("div.muted", {}, `${percent(share(earlier))} before the patch`),
    );
  return section(
    `How far ${check.model.name} agrees with ${check.hardware.name}`,
    h("p.coverage", {}, check.coverage),
    check.cannotTell
      ? h("p.notice", {}, check.cannotTell)
      : h("div.tiles", {}, tile("latencies", "latency"), tile("throughputs", "throughput")),
  );
}

function versionSection(versions, chosen) {
  const row = (check) => [
    check === chosen
      ? h("b", {}, check.model.name)
      : h(
          "a",
          { href: linkTo("models", { cpu: check.hardware.key, model: check.model.key, show: view.get("show") }) },
          check.model.name,
        ),
    check.cannotTell ? "cannot tell" : meter(check.agreeing / check.total),
    count(check.total),
    check.fixed === null ? "" : count(check.fixed),
    check.broken === null ? "" : count(check.broken),
  ];
  const advice = ["To add a version: ", h("code", {}, "opbench check latest --llvm-mca PROGRAM")];
  return section(
    "From one LLVM version to the next",
    dataTable(["Model", "Agrees", "Figures>", "Fixed>", "Broken>"], versions.map(row)),
    h(
      "p.muted.small",
      {},
      versions.length > 1
        ? "Fixed and broken count the figures that both a version and the one before it predict. A patch is held against its original."
        : advice,
    ),
  );
}

function extensionSection(pairs, check) {
  const groups = [...grouped(pairs, (pair) => pair.extension)].sort((a, b) => b[1].length - a[1].length);
  const cpus = `${check.hardware.key},${check.model.key}`;
  const row = ([extension, among]) => [
    extension
      ? h(
          "a",
          { href: linkTo("table", { cpus, ext: extension, differ: "1" }) },
          extension,
        )
      : "unknown",
    meter(share(among)),
    count(among.length),
  ];
  return section("By extension", growingTable(["Extension", "Agrees", "Figures>"], groups, row, 10));
}

/** The real scheduling classes that have, or had before the patch, a figure that disagrees. Mended ones lead. */
function classSection(pairs, check, before) {
  const [now, then] = [pairs, before ?? []].map((all) => grouped(all, (pair) => pair.class));
  const wrong = (among = []) => among.filter((pair) => !pair.agrees);
  const worst = (name) => Math.max(wrong(now.get(name)).length, wrong(then.get(name)).length);
  const isMended = (name) => wrong(now.get(name)).length < wrong(then.get(name)).length;
  const isPlaceholder = (name) => (then.get(name) ?? now.get(name)).some((pair) => pair.unmodelled);
  const names = [...now.keys()]
    .filter((name) => name && worst(name))
    .sort((a, b) => isMended(b) - isMended(a) || isPlaceholder(a) - isPlaceholder(b) || worst(b) - worst(a));
  const picked = h("div");
  const list = (name) => {
    const among = [...now.get(name)].sort((a, b) => a.agrees - b.agrees);
    fill(picked, h("h3", {}, name), pairTable(among, check, 12));
  };
  if (now.has(view.get("class"))) list(view.get("class"));
  const pick = (name) => () => {
    view.set({ class: name });
    list(name);
    picked.scrollIntoView({ block: "nearest" });
  };
  const row = (name) => [
    h("code", {}, name),
    count(now.get(name).length),
    ...(before ? [count(wrong(then.get(name)).length)] : []),
    count(wrong(now.get(name)).length),
    h("button", { type: "button", "aria-label": `List ${name}`, onclick: pick(name) }, "List"),
  ];
  const counts = before ? ["Wrong before>", "Wrong after>"] : ["Wrong>"];
  const table = growingTable(["Class", "Figures>", ...counts, "Forms"], names, row, 12);
  return names.length > 0 && section("By scheduling class", h("div.classes", {}, table), picked);
}

function pairTable(pairs, check, first) {
  const row = (pair) => [
    [
      formLink(pair.form, check.hardware),
      pair.trapped && [" ", trappedBadge()],
      h("div.narrow.muted.small", {}, arrows(pair.figure)),
    ],
    h("span.muted", {}, arrows(pair.figure)),
    oneFigure({ cycles: pair.measured, kind: pair.kind }),
    cyclesText(pair.predicted),
    pair.agrees
      ? "right"
      : pair.unmodelled
        ? h("span.pill", {}, "a place\u00adholder")
        : direction(pair.predicted > pair.measured, errorText(pair)),
    h("code.muted", {}, pair.opcode),
  ];
  const headings = ["Form", "Figure", "Measured>", "Model>", "Model is>", "LLVM opcode"];
  return h("div.predictions", {}, growingTable(headings, pairs, row, first));
}

function errorText({ measured, predicted }) {
  return `${changeText(measured, predicted).replace(/^[+−]/, "")} ${predicted > measured ? "high" : "low"}`;
}

/** The pairs come in the order of their errors. */
function worstSection(pairs, check) {
  const worstOfEach = (some) => [...grouped(some, (pair) => pair.form).values()].map(([worst]) => worst);
  const wrong = pairs.filter((pair) => !pair.agrees);
  const plain = worstOfEach(wrong.filter((pair) => !pair.trapped && !pair.unmodelled));
  const apart = (title, why, some) =>
    some.length > 0 &&
    h(
      "div.oddities",
      {},
      h("h3", {}, `${title}: ${count(some.length, "form")}`),
      h("p.muted.small", {}, why),
      pairTable(some, check, 3),
    );
  const none = pairs.length
    ? `No disagreement among the ${count(pairs.length, "figure")} that could be compared.`
    : "No figure could be compared.";
  return section(
    "Worst forms",
    wrong.length ? h("p.muted", {}, "In the order of the model's largest error for each.") : h("p", {}, none),
    plain.length > 0 && pairTable(plain, check, 12),
    apart(
      "Trapped",
      "Their time is that of a hypervisor or the kernel.",
      worstOfEach(wrong.filter((pair) => pair.trapped)),
    ),
    apart(
      "Not modelled",
      "LLVM gives them a placeholder's latency of 100.",
      worstOfEach(wrong.filter((pair) => pair.unmodelled && !pair.trapped)),
    ),
  );
}

function scatterSection(pairs, check) {
  const LEAST = 0.1; // A logarithmic axis has no zero.
  const place = (cycles) => Math.max(cycles, LEAST);
  const picked = h("div");
  // Thousands of figures fall on the same few spots, so a spot is drawn once, with a size.
  const spotOf = (pair) =>
    [pair.measured, pair.predicted].map((cycles) => Math.round(Math.log(place(cycles)) * 20)).join();
  const bound = (pair) => pair.kind === "at_most";
  const kinds = [
    ["agrees", "muted", "circle", (pair) => pair.agrees],
    ["model too high", "slower", "triangle-up", (pair) => !pair.agrees && pair.predicted > pair.measured],
    ["model too low", "faster", "triangle-down", (pair) => !pair.agrees && pair.predicted < pair.measured],
  ].flatMap(([name, tone, symbol, test]) => [
    { name, tone, symbol, among: pairs.filter((pair) => test(pair) && !bound(pair)) },
    { name, tone, symbol: `${symbol}-open`, among: pairs.filter((pair) => test(pair) && bound(pair)) },
  ]);
  const series = kinds
    .filter(({ among }) => among.length)
    .map((kind) => ({ ...kind, spots: [...grouped(kind.among, spotOf).values()] }));
  const hover = (spot) => {
    const lines = [
      `Measured ${bound(spot[0]) ? "at most " : ""}${cyclesText(spot[0].measured)}, model ${cyclesText(spot[0].predicted)}`,
      ...spot.slice(0, 4).map((pair) => `${pair.form}: ${arrows(pair.figure)}`),
      ...(spot.length > 4 ? [`and ${count(spot.length - 4)} more`] : []),
    ];
    return lines.map(plain).join("<br>");
  };
  const most = 1.6 * pairs.reduce((high, pair) => Math.max(high, pair.measured, pair.predicted), 10);
  const ticks = innerWidth < 600 ? [1, 10, 100, 1000] : [0.25, 1, 4, 16, 64, 256, 1024, 4096, 16384];
  const axis = (text) => ({
    type: "log",
    title: { text },
    range: [Math.log10(LEAST / 1.4), Math.log10(most)],
    tickvals: [LEAST, ...ticks],
    ticktext: [`≤${LEAST}`, ...ticks.map(String)],
  });
  const describe = () => ({
    traces: series.map(({ name, tone, symbol, spots }) => ({
      name,
      legendgroup: name,
      showlegend: series.find((other) => other.name === name).spots === spots,
      mode: "markers",
      x: spots.map((spot) => place(spot[0].measured)),
      y: spots.map((spot) => place(spot[0].predicted)),
      text: spots.map(hover),
      hoverinfo: "text",
      marker: {
        symbol,
        color: colour(tone),
        opacity: 0.7,
        size: spots.map((spot) => 6 + 2 * Math.log2(spot.length)),
        line: { width: symbol.endsWith("open") ? 1 : 0 },
      },
    })),
    x: axis("measured, in cycles"),
    y: axis("predicted, in cycles"),
    shapes: [
      {
        type: "line",
        layer: "below",
        x0: LEAST,
        y0: LEAST,
        x1: most,
        y1: most,
        line: { color: colour("muted"), width: 1, dash: "dot" },
      },
    ],
  });
  // The URL names the spot, so that Back finds its list as it was left.
  const list = () => {
    const spots = series.flatMap(({ spots }, at) => spots.filter(([pair]) => `${at},${spotOf(pair)}` === view.get("spot")));
    fill(picked, spots.map((spot) => pairTable(spot, check, 5)));
  };
  const pick = ({ curveNumber, pointNumber }) => {
    view.set({ spot: `${curveNumber},${spotOf(series[curveNumber].spots[pointNumber][0])}` });
    list();
  };
  list();
  const scatter = plot("Predicted against measured cycles", describe, pick);
  scatter.classList.add("tall");
  return section(
    "Predicted against measured",
    scatter,
    h(
      "p.muted.small",
      {},
      "A larger mark stands for more figures; click one to list them. Hollow marks are upper bounds.",
    ),
    picked,
  );
}
