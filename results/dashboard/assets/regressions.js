// The lasting changes in each CPU's history, worst first.
"use strict";

start(async (site) => {
  const { changes, unconfirmed } = await load("regressions");
  const tracked = site.columns.filter((column) => column.tracked);
  const list = h("div.stack");

  function show() {
    const chosen = tracked.filter((column) => !view.get("cpu") || column.key === view.get("cpu"));
    const slower = view.get("show") !== "faster";
    const cards = site.events
      .map((event, index) => ({ ...event, changes: changes[index] }))
      .filter((event) => event.slower === slower && chosen.includes(site.columns[event.column]))
      .map((event) => eventCard(event, site.columns[event.column]));
    const waiting = chosen.filter((column) => slower && column.unconfirmed);
    fill(
      list,
      cards.length ? cards : nothingFound(chosen, slower, site),
      waiting.map((column) => unconfirmedCard(column, unconfirmed[column.index])),
    );
  }

  const choose = (name) => (value) => {
    view.set({ [name]: value });
    show();
  };
  show();
  const cpus = [["", "All"], ...tracked.map((column) => [column.key, columnTitle(column)])];
  const rule = `Changes of more than ${rounded(site.threshold * 100, 4)}% that have lasted two runs or more, up to the newest.`;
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
    list,
  ];
});

function nothingFound(columns, slower, site) {
  const longest = Math.max(0, ...columns.map((column) => column.runs.length));
  if (longest < site.runsNeeded) {
    const text = `Telling a change from noise takes ${site.runsNeeded} runs of one real CPU: two before it, and two after.`;
    return section("Too little history", h("p", {}, text), codeBlock("opbench sweep"));
  }
  return section(
    slower ? "✓ No regressions" : "Nothing got faster",
    h("p.muted", {}, "No stable figure has moved that way and stayed."),
  );
}

function eventCard(event, column) {
  const line = event.history;
  return h(
    "section.card.event",
    {},
    h("h2", {}, direction(event.slower, event.shape), ` ${column.name}: ${eventTitle(event)}`),
    h("p.muted", {}, `${column.detail}. ${eventWhen(event, column)}.`),
    hostChanges(event.host),
    h(
      "div.pair",
      {},
      changeTable(event.changes, column, 6),
      whenNear(() => historyPlot(column, [{ ...line, name: `${event.worst.form}: ${line.name}` }], [event])),
    ),
  );
}

function unconfirmedCard(column, changes) {
  const title = `${column.name}: ${count(changes.length, "figure")} slower in the last run only`;
  const remark = h("span.muted", {}, ". One run may be noise; the next sweep will tell.");
  return h(
    "section.card",
    {},
    h("details", {}, h("summary", {}, title, remark), changeTable(changes, column, 20)),
  );
}

function changeTable(changes, column, first) {
  const row = ({ form, figure, kind, before, after }) => [
    [formLink(form, column), h("div.muted.small", {}, arrows(figure))],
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
