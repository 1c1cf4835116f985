// The overview: which CPUs there are, when each was last swept, and what regressed.
"use strict";

const EVENTS_SHOWN = 5;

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
    regressed(site),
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
    location.href = linkTo("table", { q: input.value });
  };
  return h("form.find", { role: "search", onsubmit }, input, h("button", {}, "Search"));
}

function regressed(site) {
  const events = site.events.filter((event) => event.slower);
  if (!events.length) return null;
  const row = (event) => {
    const column = site.columns[event.column];
    const { form, before, after } = event.worst;
    return h(
      "li",
      {},
      h(
        "div",
        {},
        h(
          "a.strong",
          { href: linkTo("regressions", { cpu: column.key }) },
          `${column.name}: ${eventTitle(event)}`,
        ),
        h("p.muted.small", {}, eventWhen(event, column)),
      ),
      h("div", {}, hostChanges(event.host.slice(0, 3))),
      h("div.worst", {}, formLink(form, column), " ", direction(true, changeText(before, after))),
    );
  };
  const rest = events.length - EVENTS_SHOWN;
  return section(
    "What regressed",
    h("ul.events", {}, events.slice(0, EVENTS_SHOWN).map(row)),
    rest > 0 && h("a", { href: "regressions.html" }, `${count(rest)} more`),
  );
}

function columnCard(column, site) {
  const newest = column.runs.at(-1);
  const { measured, failed, figures, unstable } = column.counts;
  const verb = { measured: "Last swept", model: "Last checked", reference: "Added" }[column.origin];
  const facts = [
    [verb, [age(newest.created), newest.partial && [" ", h("span.badge.warning", {}, "partial")]]],
    newest.label && column.origin === "measured" && ["Label", newest.label],
    ["Forms", count(measured) + (failed ? `, and ${count(failed)} failed` : "")],
    ["Figures", count(figures) + (unstable ? `, ${count(unstable)} unstable` : "")],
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
    h("div.verdict", {}, verdict(column, site)),
  );
}

function verdict(column, site) {
  if (column.emulated) return h("span.muted", {}, "An emulator's figures say nothing about any CPU.");
  if (column.origin === "model") {
    return site.checks
      .filter((check) => check.model === column.index && check.total)
      .map((check) => {
        const hardware = site.columns[check.hardware];
        const href = linkTo("models", { cpu: hardware.key, model: column.key });
        return h("a", { href }, `${percent(check.agreeing / check.total)} agrees with ${hardware.name}`);
      });
  }
  if (column.origin !== "measured") return null;
  const href = linkTo("regressions", { cpu: column.key });
  const runs = count(column.runs.length, "run");
  const waiting =
    column.unconfirmed > 0 && h("a", { href }, `${count(column.unconfirmed)} slower in the last run only`);
  if (column.regressed)
    return [
      h("a", { href }, direction(true, `${count(column.regressed, "form")} regressed`)),
      `in ${runs}`,
      waiting,
    ];
  if (column.runs.length < site.runsNeeded)
    return [h("span.muted", {}, `${runs}: finding regressions takes ${site.runsNeeded}`), waiting];
  return [h("span.pill", {}, "✓ No regressions"), `in ${runs}`, waiting];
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
