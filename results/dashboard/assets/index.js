// The overview: which CPUs there are, how new their figures are, what regressed, and what could not be judged.
"use strict";

const EVENTS_SHOWN = 5;
const PASSING_HOSTS_SHOWN = 4;

start((site) => {
  const cpus = site.columns.filter((column) => column.origin !== "model");
  const models = site.columns.filter((column) => column.origin === "model");
  const runs = site.columns.reduce((sum, column) => sum + column.runs.length, 0);
  const summary = [
    count(cpus.length, "CPU"),
    models.length && count(models.length, "LLVM model"),
    count(runs, "run"),
  ];
  return [
    h("div.heading.split", {}, heading("Overview", summary.filter(Boolean).join(" · ")), searchBox()),
    acceptedNotice(site),
    site.columns.flatMap((column) => column.histories.filter((one) => one.structure.length).map(structureCard)),
    regressed(site),
    unjudged(site),
    h(
      "div.cards",
      {},
      [...cpus, ...models].map((column) => columnCard(column, site)),
    ),
    h("p.muted.small", {}, `Built by opbench ${site.version}. All figures are in core cycles.`),
  ];
});

function searchBox() {
  const input = h("input", {
    type: "search",
    placeholder: "Find an instruction",
    "aria-label": "Find an instruction",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    location.href = linkTo("table", { q: input.value, open: "1" });
  };
  return h("form.find", { role: "search", onsubmit }, input, h("button", {}, "Search"));
}

function regressed(site) {
  const events = site.events.filter((event) => event.slower);
  if (!events.length) return null;
  const row = (event) => {
    const column = site.columns[event.column];
    const owner = historyOf(column, event.host);
    const { form, before, after } = event.worst;
    const href = historyLink(owner, { event: event.key });
    const change = event.shape === "failure" ? "fails" : changeText(before, after);
    return h(
      "li",
      {},
      h(
        "div",
        {},
        h("a.strong", { href }, `${historyName(owner)}: ${eventTitle(event)}`),
        h("p.muted.small", {}, eventWhen(event, owner)),
      ),
      h("div", {}, hostChanges(event.causes)),
      h("div.worst", {}, formLink(form, column), " ", direction(true, change)),
    );
  };
  const rest = events.length - EVENTS_SHOWN;
  return section(
    "What regressed",
    h("ul.events", {}, events.slice(0, EVENTS_SHOWN).map(row)),
    rest > 0 && h("a", { href: "regressions.html" }, `${count(rest)} more`),
  );
}

function unjudged(site) {
  const histories = doubted(site.columns.flatMap((column) => column.histories));
  const row = (one) =>
    h(
      "li",
      {},
      h("div", {}, h("a.strong", { href: historyLink(one) }, historyName(one)), causes(one)),
      h("div", {}, advice(one)),
      h("div.worst", {}, verdictPill({ verdict: "inconclusive" })),
    );
  return histories.length > 0 && section("What could not be judged", h("ul.doubts", {}, histories.map(row)));
}

/** Nothing if the last run gave every figure. Otherwise its date is not theirs, and both are said. */
function figureDates({ runs, figuresByRun, counts }) {
  const earlier = runs.slice(0, -1).filter((_, at) => figuresByRun[at]);
  if (!earlier.length) return [];
  const days = new Set([earlier[0], earlier.at(-1)].map((run) => run.created?.slice(0, 10) ?? "undated"));
  const last = figuresByRun.at(-1);
  return [
    ["From that run", count(last, "figure")],
    ["Older", `${count(counts.figures - last, "figure")}, of ${[...days].join(" to ")}`],
  ];
}

function columnCard(column, site) {
  const newest = column.runs.at(-1);
  const { measured, failed, figures, unstable } = column.counts;
  const verb = { measured: "Last run", model: "Last checked", reference: "Added" }[column.origin];
  const facts = [
    [verb, [age(newest.created), newest.partial && [" ", h("span.badge.warning", {}, "partial")]]],
    newest.label && column.origin === "measured" && ["Label", newest.label],
    ...figureDates(column),
    ["Forms", count(measured) + (failed ? `, and ${count(failed)} failed` : "")],
    ["Figures", count(figures) + (unstable ? `, ${count(unstable)} unstable` : "")],
    column.guessed && ["Core", "The name is a guess from the CPU's features"],
    ...Object.entries(column.host),
  ];
  return h(
    `section.card.cpu${column.emulated ? ".emulated" : ""}`,
    {},
    h(
      "h2",
      {},
      h("a", { href: linkTo("table", { isa: column.target, cpus: column.key }) }, column.name),
      " ",
      badge(column),
    ),
    h("p.muted", {}, `${column.detail} · ${column.target}`),
    h(
      "dl",
      {},
      facts.filter(Boolean).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
    ),
    h("div.verdicts", {}, verdicts(column, site)),
  );
}

function verdicts(column, site) {
  if (column.emulated) return h("span.muted", {}, "An emulator's figures say nothing about any CPU.");
  const agreement = (check) => {
    const hardware = site.columns[check.hardware];
    const href = linkTo("models", { cpu: hardware.key, model: column.key });
    const figures = count(check.total, "figure");
    const text =
      check.cannotTell || !check.total
        ? `Cannot tell how far it agrees with ${hardware.name}: only ${figures} could be compared`
        : `Agrees with ${hardware.name} on ${percent(check.agreeing / check.total)} of ${figures}`;
    return h("div.verdict", {}, h("a", { href }, text));
  };
  const verdict = (one) => {
    const href = historyLink(one);
    return h(
      "div.verdict",
      {},
      one.host !== null && h("b", {}, `host ${one.host}`),
      h("a", { href }, verdictPill(one)),
      h("span", {}, coverageText(one)),
      one.accepted > 0 && h("span", {}, `(${count(one.accepted, "regressed form")} accepted)`),
      one.unconfirmed > 0 && h("a", { href }, `${count(one.unconfirmed)} slower, not yet confirmed`),
    );
  };
  const passing = column.histories.filter((one) => one.host !== null && one.verdict === "pass");
  const folded = passing.length > PASSING_HOSTS_SHOWN ? passing : [];
  return [
    site.checks.filter((check) => check.model === column.index).map(agreement),
    column.histories.filter((one) => !folded.includes(one)).map(verdict),
    folded.length > 0 &&
      h("a.small", { href: historyLink(column.histories[0]) }, `${count(folded.length, "host")} pass`),
  ];
}

function age(created) {
  if (!created) return "unknown";
  const hours = (Date.now() - Date.parse(created)) / 3.6e6;
  const ago =
    hours < 0.1
      ? "just now"
      : hours < 1
        ? `${Math.floor(hours * 60)} min ago`
        : hours < 48
          ? `${count(Math.floor(hours), "hour")} ago`
          : `${count(Math.floor(hours / 24))} days ago`;
  return h(
    "time",
    { datetime: created },
    created.slice(0, 10),
    hours >= 0 && h("span.muted", {}, `, ${ago}`),
  );
}
