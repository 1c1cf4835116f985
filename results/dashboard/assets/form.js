// One form: every CPU's figures in brief, then one CPU's in full.
"use strict";

start(async (site) => {
  const forms = await load("forms");
  const name = view.get("form");
  const form = forms.find((one) => one.name === name && (!view.get("isa") || one.target === view.get("isa")));
  if (!form) {
    const search = h("a", { href: linkTo("table", { q: name, isa: view.get("isa") }) }, "Search the table");
    return emptyState("No such form", [`None of this site's runs has “${name}”. `, search, "."]);
  }
  document.title = `${name} · opbench`;
  const shard = await load(`details-${form.shard}`);
  const results = shard.results
    .map((result) => ({ ...result, column: site.columns[result.column] }))
    .filter((result) => result.form === name && result.column.target === form.target);
  const wanted = results.find((result) => result.column.key === view.get("cpu"));
  const detail = h("div.stack");
  const show = (result) =>
    fill(detail, details(result, shard.snippets), siblings(form, forms, result.column));
  const choose = (result) => {
    view.set({ cpu: result.column.key });
    stale?.remove();
    show(result);
  };
  const first = wanted ?? results.find((result) => result.status === "measured") ?? results[0];
  const stale = staleNotice("cpu", first.column, site, "does not have this form");
  show(first);
  return [
    formHeading(form, results),
    stale,
    h("section.card.comparison", {}, comparison(results, first, choose), figureLegend()),
    detail,
  ];
});

function formHeading(form, results) {
  const example = results.find((result) => result.example)?.example;
  const facts = [
    ["ISA", form.target],
    [
      "Extension",
      form.extension &&
        h("a", { href: linkTo("table", { isa: form.target, ext: form.extension }) }, form.extension),
    ],
    ["LLVM opcode", form.opcode],
    ["Example", example?.text && h("code", {}, example.text)],
    ["Bytes", example?.bytes && h("code", {}, example.bytes.replace(/(..)(?=.)/g, "$1 "))],
  ];
  const items = facts
    .filter(([, value]) => value)
    .map(([name, value]) => h("li", {}, h("b", {}, name), " ", value));
  return h("div.heading", {}, h("h1.form", {}, form.name), h("ul.chips", {}, items));
}

function isTrapped(result) {
  return result.throughput.some((figure) => figure.trapped);
}

/** A figure in a full scheduler belongs to the `case` of the one that it stands beside. */
function isCrowded(figure) {
  return figure.variant !== figure.case;
}

function comparison(results, first, choose) {
  const optional = [
    ["µops>", (result) => result.uops != null && String(result.uops)],
    ["Ports", (result) => result.portsText && h("code", {}, result.portsText)],
    [
      "Notes",
      (result) =>
        result.status === "measured"
          ? [...result.traits, ...(isTrapped(result) ? ["trapped by a hypervisor or the kernel"] : [])].join(", ")
          : `${result.status}: ${result.reason ?? "no reason given"}`,
    ],
  ].filter(([, cell]) => results.some(cell));
  const row = (result) => {
    const { column } = result;
    const radio = h("input", {
      type: "radio",
      name: "cpu",
      checked: result === first,
      onchange: () => choose(result),
    });
    const figures = (all) => {
      const usual = all.some((one) => !one.case) ? all.filter((one) => !one.case) : all;
      return h(
        column.emulated ? "span.emulated" : "span",
        { title: datesOf(usual, column) },
        figureRange(usual.filter((one) => !isCrowded(one))),
        fullScheduler(usual.filter(isCrowded)),
      );
    };
    return [
      h(
        "label.choice",
        {},
        radio,
        h("b", {}, column.name),
        badge(column),
        h("span.muted.wide", {}, column.detail),
      ),
      figures(result.latency),
      figures(result.throughput),
      ...optional.map(([, cell]) => cell(result)),
    ];
  };
  return dataTable(
    ["CPU or model", "Latency>", "Throughput>", ...optional.map(([title]) => title)],
    results.map(row),
  );
}

function details(result, snippets) {
  const { column } = result;
  const run = column.runs[result.run];
  const title = h(
    "div.heading",
    {},
    h("h2.large", {}, column.name, " ", badge(column)),
    h("p.muted", {}, `${column.detail}. From run ${runName(run)}.`),
  );
  const emulated =
    column.emulated &&
    h("p.notice", {}, "These figures come from an emulator, and say nothing about any CPU.");
  const reproduce = section(
    column.origin === "measured" ? "Reproduce" : "Measure it on your own CPU",
    codeBlock(result.command),
  );
  if (result.status !== "measured") {
    return [
      title,
      h(
        "p.notice",
        {},
        `This form ${result.status === "failed" ? "failed" : "was skipped"}: ${result.reason ?? "no reason given"}`,
      ),
      historySections(result),
      reproduce,
    ];
  }
  return [
    title,
    emulated,
    earlierFigures(result),
    h(
      `div.pair${column.emulated ? ".emulated" : ""}`,
      {},
      section("Latency, in cycles", latencyMatrices(result.latency), gaps(result, "latency")),
      section(
        "Throughput, in cycles per instruction",
        throughputs(result.throughput),
        gaps(result, "throughput"),
        ports(result),
      ),
    ),
    historySections(result),
    snippetSection(result, snippets),
    reproduce,
  ];
}

function earlierFigures({ column, run, latency, throughput }) {
  const earlier = [...latency, ...throughput].filter((figure) => figure.run !== run);
  const runs = [...new Set(earlier.map((figure) => figure.run))];
  const item = (at) => {
    const names = earlier.filter((figure) => figure.run === at).map((figure) => arrows(figure.name));
    return h("li", {}, `${names.join(", ")}: from run ${runName(column.runs[at])}`);
  };
  const why = "That run has no stable reading of these figures, so they are older:";
  return runs.length > 0 && h("div.notice", {}, why, h("ul", {}, runs.map(item)));
}

function latencyMatrices(latencies) {
  if (!latencies.length) return h("p.muted", {}, "No latency figure.");
  const distinct = (key, among) => [...new Set(among.map((latency) => latency[key]))];
  return distinct("case", latencies).map((variant) => {
    const figures = latencies.filter((latency) => latency.case === variant);
    const outputs = distinct("to", figures);
    const cell = (from, to) => {
      const pair = figures.filter((latency) => latency.from === from && latency.to === to);
      if (!pair.length) return h("td.absent", {}, "·");
      return h("td", {}, figureRange(pair.filter((one) => !isCrowded(one))), fullScheduler(pair.filter(isCrowded)));
    };
    const row = (from) =>
      h(
        "tr",
        {},
        h("th", { scope: "row" }, `from ${from}`),
        outputs.map((to) => cell(from, to)),
      );
    return h(
      "div.scroll",
      {},
      h(
        "table.matrix",
        {},
        variant && h("caption", {}, variant),
        h(
          "thead",
          {},
          h(
            "tr",
            {},
            h("td"),
            outputs.map((to) => h("th", { scope: "col" }, `to ${to}`)),
          ),
        ),
        h("tbody", {}, distinct("from", figures).map(row)),
      ),
    );
  });
}

function throughputs(figures) {
  if (!figures.length) return h("p.muted", {}, "No throughput figure.");
  const tile = (figure) => {
    const rate =
      figure.stable &&
      figure.cycles > 0 &&
      figure.cycles < 0.95 &&
      `${rounded(1 / figure.cycles, 1)} a cycle`;
    return h(
      "div.tile",
      {},
      h("div.big", {}, oneFigure(figure), figure.trapped && [" ", trappedBadge()]),
      h("div.muted", {}, [figure.variant, rate].filter(Boolean).join(", ")),
    );
  };
  return h("div.tiles", {}, figures.map(tile));
}

function ports(result) {
  if (result.ports_reason)
    return [h("h3", {}, "Ports"), h("p.muted", {}, `Not known: ${result.ports_reason}`)];
  if (!result.ports) return null;
  const use = ({ count: uops, ports: names }) =>
    h(
      "li",
      {},
      `${count(uops, "µop")} on `,
      names.length > 1 && "any of ",
      names.map((name) => h("code.port", {}, name)),
    );
  return [
    h("h3", {}, "Ports"),
    result.ports.length ? h("ul.plain", {}, result.ports.map(use)) : h("p", {}, "Uses no execution port."),
    result.portsRun && h("p.muted.small", {}, `From run ${runName(result.portsRun)}.`),
  ];
}

function gaps(result, kind) {
  const missing = result.gaps.filter((gap) => gap.figure.startsWith(kind));
  return (
    missing.length > 0 &&
    h(
      "ul.plain.muted.small",
      {},
      missing.map((gap) => h("li", {}, `No ${arrows(gap.figure)}: ${gap.reason}`)),
    )
  );
}

function historySections(result) {
  const { column } = result;
  return [
    historySection("History", { column, runs: column.runs }, result),
    result.hosts.map((own) => historySection(`History on host ${own.host}`, historyOf(column, own.host), own)),
  ];
}

function historySection(title, owner, { history: lines, shifts }) {
  const history = timedLines(lines);
  if (owner.runs.length < 2 || !history.length) return null;
  const change = (shift) => [
    direction(shift.slower, `${shift.shape} ${changeText(shift.before, shift.after)}`),
    ` ${arrows(shift.figure)}, from `,
    oneFigure({ cycles: shift.before, kind: shift.kind }),
    " to ",
    oneFigure({ cycles: shift.after, kind: shift.kind }),
  ];
  const sentence = (shift) =>
    h(
      "li",
      {},
      shift.shape === "failure" ? [direction(true, "failure"), ` ${shift.reason}`] : change(shift),
      ". ",
      h("span.muted", {}, eventWhen(shift, owner)),
    );
  return section(
    title,
    shifts.length > 0 && h("ul.plain", {}, shifts.map(sentence)),
    historyPlot(owner, history, shifts),
    history.some((line) => line.unstable.length) &&
      h("p.muted.small", {}, "× marks an unstable figure, which never counts as a change."),
  );
}

function snippetSection(result, snippets) {
  const figures = [...result.latency, ...result.throughput].filter(
    (figure) => figure.snippet !== null || figure.note,
  );
  const entry = (figure) => {
    const others = new Set(figure.also?.map(cyclesText));
    if (figure.cycles !== null) others.delete(cyclesText(figure.cycles));
    const facts = [
      figure.samples > 0 &&
        `±${Number(figure.spread.toPrecision(2))} over ${count(figure.samples, "sample")}`,
      others.size > 0 && `at times ${[...others].join(" or ")}`,
      figure.machine && `on host ${figure.machine}`,
      figure.note,
    ];
    const line = [
      h("span.name", {}, arrows(figure.name)),
      oneFigure(figure),
      h("span.muted.small", {}, facts.filter(Boolean).join(" · ")),
    ];
    if (figure.snippet === null) return h("div.snippet", {}, h("div.line", {}, line));
    return h(
      "details.snippet",
      {},
      h("summary", {}, h("span.line", {}, line)),
      codeBlock(snippets[figure.snippet]),
    );
  };
  if (!figures.length) return null;
  const timed = result.column.origin === "measured" && figures.some((figure) => figure.snippet !== null);
  return section(
    "Behind each figure",
    timed &&
      h(
        "p.muted",
        {},
        "Save a snippet to a file, and ",
        h("code", {}, "opbench run FILE"),
        " times it again.",
      ),
    h(result.column.emulated ? "div.emulated" : "div", {}, figures.map(entry)),
  );
}

function siblings(form, forms, column) {
  const others = forms.filter(
    (other) => other !== form && other.target === form.target && other.mnemonic === form.mnemonic,
  );
  const link = (other) =>
    h("li", {}, formLink(other.name, { ...column, key: view.get("cpu") || column.key }));
  return (
    others.length > 0 && section(`Other forms of ${form.mnemonic}`, h("ul.columns", {}, others.map(link)))
  );
}
