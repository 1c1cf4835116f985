// How verdicts and regressions are written. A history is a CPU model's runs, or those of one of its hosts.
"use strict";

function historyOf(column, host) {
  return column.histories.find((one) => one.host === host);
}

function historyName({ column, host }) {
  return host === null ? column.name : `${column.name}, host ${host}`;
}

function historyLink({ column, host }, more) {
  return linkTo("regressions", { cpu: column.key, host, ...more });
}

function verdictPill({ verdict, whatRegressed }) {
  if (verdict === "regression") return direction(true, `${whatRegressed} regressed`);
  if (verdict === "inconclusive") return h("span.pill.doubt", {}, "? Cannot tell");
  return h("span.pill", {}, "✓ No regressions");
}

function coverageText({ judged, runs, retired }) {
  return `${judged} in ${count(runs.length, "run")}${retired ? ", now retired" : ""}`;
}

/** The histories that are too poor to pass, whether or not a regression was found in them as well. */
function doubted(histories) {
  return histories.filter((one) => one.doubts.length && !one.retired);
}

function causes({ doubts, judged, unjudged }) {
  const extent = `${judged[0].toUpperCase()}${judged.slice(1)}.${unjudged && ` Not judged: ${unjudged}.`}`;
  return [doubts.map(({ cause }) => h("p", {}, cause)), h("p.muted.small", {}, extent)];
}

function advice({ doubts }) {
  const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
  return doubts.map((doubt) => h("p", {}, withCode(doubt.advice)));
}

function structureCard(one) {
  const row = ([name, ...rest]) => [h("a", { href: linkTo("structure", { value: name }) }, name), ...rest];
  return section(
    `${historyName(one)}: the core's structure got worse`,
    dataTable(["Value", "Before>", "After>", "Change"], one.structure.map(row)),
  );
}

function acceptedNotice(site) {
  if (!site.since) return null;
  const accepted = site.columns.flatMap((column) => column.histories).filter((one) => one.accepted);
  const what = accepted.map((one) => `${count(one.accepted, "regressed form")} on ${historyName(one)}`);
  return h(
    "p.notice.accepted",
    {},
    "Built with ",
    h("code", {}, "--since"),
    `, which accepts the changes up to run ${runName(site.since)}: ${what.join("; ") || "none stands"}.`,
  );
}

/** The sentence for a group of figures that moved together. */
function eventTitle(event) {
  const way = event.slower ? "slower" : "faster";
  const what = { step: `got ${way}`, drift: `drifted ${way}`, failure: "began to fail" }[event.shape];
  return `${count(event.forms, event.trapped ? "trapped form" : "form")} ${what}`;
}

function eventWhen(event, { runs }) {
  const [left, arrived] = [runs[event.left], runs[event.arrived]];
  const atOnce = event.arrived - event.left === 1;
  return atOnce ? `At run ${runName(arrived)}` : `Between run ${runName(left)} and run ${runName(arrived)}`;
}

function hostChanges(changes) {
  if (!changes.length) return h("p.muted", {}, "Nothing that opbench records changed on the host.");
  const value = (text) => text ?? h("i", {}, "none");
  const item = ({ what, before, after }) =>
    h("li", {}, h("b", {}, what === "name" ? "host" : what), " ", value(before), " → ", value(after));
  return h("ul.chips", { "aria-label": "What changed on the host" }, changes.map(item));
}
