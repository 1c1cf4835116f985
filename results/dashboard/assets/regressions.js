// The lasting changes in each CPU's history, worst first.
"use strict";

start(async (site) => {
  const { members, unconfirmed } = await load("regressions");
  const tracked = site.columns.filter((column) => column.tracked);
  const events = site.events.map((event, index) => ({
    ...event,
    members: members[index],
    owner: historyOf(site.columns[event.column], event.host),
  }));
  const list = h("div.stack");
  const stale = h("div");
  if (!tracked.some((column) => column.key === view.get("cpu"))) {
    fill(stale, staleNotice("cpu", null, site, "has no history that is judged"));
    if (stale.firstChild) view.parameters.delete("cpu");
  }

  function show() {
    const fits = (name, value) => !view.get(name) || view.get(name) === value;
    const chosen = tracked
      .flatMap((column) => column.histories)
      .filter((one) => fits("cpu", one.column.key) && fits("host", one.host));
    const slower = view.get("show") !== "faster";
    const all = events.filter((event) => event.slower === slower && chosen.includes(event.owner));
    const named = all.filter((event) => event.key === view.get("event"));
    const waiting = chosen.filter((one) => slower && one.unconfirmed);
    fill(
      list,
      narrowing(named),
      named.length
        ? named.map(eventCard)
        : [
            chosen.filter((one) => slower && one.structure.length).map(structureCard),
            all.map(eventCard),
            doubted(chosen).map(doubtCard),
            waiting.map((one) => unconfirmedCard(one, unconfirmed[one.index])),
            extentCard(chosen, slower, all.length),
          ],
    );
  }

  const choose = (name) => (value) => {
    view.set({ host: "", event: "", [name]: value });
    stale.remove();
    show();
  };
  show();
  const cpus = [["", "All"], ...tracked.map((column) => [column.key, columnTitle(column)])];
  const rule = `Changes of more than ${rounded(site.threshold * 100, 4)}% that have lasted two runs or more, and forms that now fail.`;
  return [
    h(
      "div.heading.split",
      {},
      heading("Regressions", rule),
      h(
        "div.controls",
        {},
        select("CPU", cpus, view.get("cpu"), choose("cpu")),
        select(
          "Show",
          [
            ["", "Slower"],
            ["faster", "Faster"],
          ],
          view.get("show"),
          choose("show"),
        ),
      ),
    ),
    stale.firstChild && stale,
    acceptedNotice(site),
    list,
  ];
});

/** Says so where a link has narrowed the page further than the controls show. */
function narrowing(named) {
  const everything = h("a", { href: linkTo("regressions", { cpu: view.get("cpu") }) }, "Show all");
  if (view.get("event") && !named.length)
    return h("p.notice", {}, "The link names a regression that this site does not have, or no longer has.");
  if (named.length) return h("p.muted", {}, "Only the regression that the link names. ", everything);
  return view.get("host") && h("p.muted", {}, `Only host ${view.get("host")}. `, everything);
}

/** Each history's verdict and what it rests on. The title has a tick only if they all pass. */
function extentCard(histories, slower, found) {
  if (!histories.length)
    return section("No history", h("p", {}, "There is no run of such hardware."), codeBlock("opbench sweep"));
  const allClear = !found && histories.every((one) => one.verdict === "pass");
  const title = allClear ? "✓ No regressions" : "What was judged";
  const row = (one) =>
    h("li.verdict", {}, h("b", {}, historyName(one)), !allClear && verdictPill(one), coverageText(one));
  return section(slower || found ? title : "Nothing got faster", h("ul.plain", {}, histories.map(row)));
}

function doubtCard(one) {
  const { forms, first } = one.missing;
  const row = ([form, figures]) => [formLink(form, one.column), figures.map(arrows).join(", ")];
  return h(
    "section.card.doubted",
    {},
    h("h2", {}, verdictPill({ verdict: "inconclusive" }), ` ${historyName(one)}`),
    causes(one),
    advice(one),
    forms > 0 && dataTable(["Form", "Missing figures"], first.map(row)),
    forms > first.length && h("p.muted", {}, `And ${count(forms - first.length, "more form")}.`),
  );
}

function eventCard(event) {
  const { owner } = event;
  const line = { ...event.line, name: `${event.worst.form}: ${event.line.name}` };
  const { column } = owner;
  const failure = ({ form, reason }) => [formLink(form, column), reason];
  return h(
    "section.card.event",
    {},
    h("h2", {}, direction(event.slower, event.shape), ` ${historyName(owner)}: ${eventTitle(event)}`),
    h("p.muted", {}, `${column.detail}. ${eventWhen(event, owner)}.`),
    hostChanges(event.causes),
    h(
      "div.pair",
      {},
      event.shape === "failure"
        ? growingTable(["Form", "Reason"], event.members, failure, 6)
        : changeTable(event.members, column, 6),
      whenNear(() => historyPlot(owner, timedLines([line]), [event])),
    ),
  );
}

function unconfirmedCard(one, changes) {
  const title = `${historyName(one)}: ${count(changes.length, "figure")} slower, not yet confirmed`;
  const remark = h("span.muted", {}, ". It may be noise; the next stable readings will tell.");
  return h(
    "section.card",
    {},
    h("details", {}, h("summary", {}, title, remark), changeTable(changes, one.column, 20)),
  );
}

function changeTable(changes, column, first) {
  const row = ({ form, figure, kind, trapped, before, after }) => [
    [formLink(form, column), trapped && [" ", trappedBadge()], h("div.muted.small", {}, arrows(figure))],
    oneFigure({ cycles: before, kind }),
    oneFigure({ cycles: after, kind }),
    direction(after > before, changeText(before, after)),
  ];
  return growingTable(["Form", "Before>", "After>", "Change>"], changes, row, first);
}

/** Puts off making an element until it is nearly in sight, as a long list has many plots. */
function whenNear(make) {
  const holder = h("div.plot");
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      holder.replaceWith(make());
    },
    { rootMargin: "600px" },
  );
  observer.observe(holder);
  return holder;
}
