// Plots. Plotly is large, so it is fetched only once a page has something to draw.
"use strict";

const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon"];

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function seriesColour(index) {
  return colour(`series-${index % SYMBOLS.length}`);
}

/** Plotly reads tags and links in its strings, so all text from a run goes through this. */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Plotly cuts off a legend's entry that is wider than the plot, so on a phone it gets several lines. */
function legendLines(text) {
  return innerWidth < 600 ? text.match(/\S.{0,28}(?=\s|$)|\S{1,29}/gs) : [text];
}

/** An element that will hold the plot of `describe()`, which gives `traces`, `x`, `y` and more layout. */
function plot(label, describe, onclick) {
  const element = h("div.plot", { role: "img", "aria-label": label });
  const draw = () => {
    const { traces, x, y, ...more } = describe();
    const axis = {
      gridcolor: colour("line"),
      linecolor: colour("line"),
      zeroline: false,
      automargin: true,
      ticklabelstandoff: 6,
    };
    const layout = {
      font: { family: colour("sans"), size: 12, color: colour("muted") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 8, r: 8, t: 8, b: 8 },
      hovermode: "closest",
      hoverlabel: {
        bgcolor: colour("card"),
        bordercolor: colour("muted"),
        font: { color: colour("text") },
        align: "left",
      },
      legend: {
        orientation: "h",
        x: 0,
        y: 1.02,
        yanchor: "bottom",
        itemsizing: traces.some((trace) => trace.line) ? "trace" : "constant",
      },
      showlegend: true,
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must scroll the page.
      xaxis: { ...axis, ...x },
      yaxis: { ...axis, ...y },
      ...more,
    };
    return Plotly.react(element, traces, layout, { responsive: true, displayModeBar: false });
  };
  // Waiting until it is on the page gives Plotly a size, and lets the rest of the page show first.
  const placed = new ResizeObserver(async () => {
    if (!element.clientWidth) return;
    placed.disconnect();
    try {
      await loadScript("assets/plotly.min.js");
    } catch (error) {
      element.replaceWith(h("p.notice", { role: "alert" }, error.message));
      return;
    }
    if (!element.isConnected) return;
    await draw();
    if (onclick) element.on("plotly_click", (event) => onclick(event.points[0]));
    darkScheme.addEventListener("change", () => element.isConnected && draw());
  });
  placed.observe(element);
  return element;
}

/** Lines that would hide each other, as those of a form's operand pairs often do, in one group each. */
function overlapping(lines) {
  const stable = (line, at) => (line.unstable.includes(at) ? null : line.cycles[at]);
  const near = (a, b) => a === null || b === null || Math.abs(a - b) <= Math.max(0.03, 0.02 * a);
  const kind = (line) => `${line.name.split(" ")[0]} ${line.bounds.length > 0}`;
  const alike = (one, other) =>
    kind(one) === kind(other) &&
    one.cycles.some((_, at) => stable(one, at) !== null && stable(other, at) !== null) &&
    one.cycles.every((_, at) => near(stable(one, at), stable(other, at)));
  const groups = [];
  for (const line of lines) {
    const group = groups.find(([first]) => alike(first, line));
    if (group) group.push(line);
    else groups.push([line]);
  }
  return groups;
}

/** The lines that have a value, each with the runs in which it is `unstable`, and those with `bounds`. */
function timedLines(history) {
  const marked = ({ cycles, marks }, bit) =>
    cycles.flatMap((value, at) => (value !== null && marks[at] & bit ? at : []));
  return history
    .filter((line) => line.cycles.some((value) => value !== null))
    .map((line) => ({ ...line, unstable: marked(line, 1), bounds: marked(line, 2) }));
}

/** Takes `timedLines`. Each has a `name`, and `cycles` by run (or null). */
function historyPlot({ column, runs }, lines, shifts) {
  const hover = (line, at) => {
    const value = `${line.bounds.includes(at) ? "at most " : ""}${cyclesText(line.cycles[at])} cycles`;
    const doubt = line.unstable.includes(at) ? ", unstable" : "";
    const changes = runs[at].changes.map(
      (change) => `${change.what}: ${change.before ?? "none"} → ${change.after ?? "none"}`,
    );
    return [`${arrows(line.name)}: ${value}${doubt}`, runName(runs[at]), ...changes.slice(0, 6)]
      .map(plain)
      .join("<br>");
  };
  const groups = overlapping(lines);
  const timedRuns = (line) => runs.map((_, at) => at).filter((at) => line.cycles[at] !== null);
  const isBound = (line) => line.bounds.length === timedRuns(line).length;
  const legend = (line, group) => {
    const more = group.length > 1 ? ` and ${group.length - 1} more` : "";
    return legendLines(`${arrows(line.name)}${isBound(line) ? " (at most)" : ""}${more}`);
  };
  const traces = (group, index) => (line, member) => {
    const [timed, bound] = [timedRuns(line), isBound(line)];
    // Once the colours repeat, they do so with other symbols.
    const symbol = SYMBOLS[(index + Math.floor(index / SYMBOLS.length)) % SYMBOLS.length];
    const trace = (x) => ({
      x,
      y: x.map((at) => line.cycles[at]),
      text: x.map((at) => hover(line, at)),
      hoverinfo: "text",
      name: legend(line, group).map(plain).join(" <br>"),
      legendgroup: String(index),
      cliponaxis: false,
    });
    const color = seriesColour(index);
    const stable = timed.filter((at) => !line.unstable.includes(at));
    return [
      {
        ...trace(stable),
        mode: "lines+markers",
        showlegend: !member,
        line: { color, width: 1.75, dash: bound || column.emulated ? "dot" : "solid" },
        marker: {
          color,
          size: index % 2 ? 6 : 9, // So that one shows within another.
          symbol: stable.map((at) => symbol + (line.bounds.includes(at) ? "-open" : "")),
        },
      },
      {
        ...trace(line.unstable),
        mode: "markers",
        showlegend: !stable.length && !member,
        marker: { color, size: 8, symbol: "x-thin-open" },
      },
    ];
  };
  const band = ({ left, arrived, slower }) => ({
    type: "rect",
    layer: "below",
    x0: left,
    x1: arrived,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { width: 0 },
    fillcolor: colour(slower ? "slower-tint" : "faster-tint"),
  });
  const every = Math.ceil(runs.length / (innerWidth < 700 ? 3 : 6));
  const ticks = runs.map((_, at) => at).filter((at) => at % every === 0);
  const oneDay = runs[0].created?.slice(0, 10) === runs.at(-1).created?.slice(0, 10);
  const tickText = (at) => runs[at].created?.slice(...(oneDay ? [11, 16] : [0, 10])) ?? `run ${at + 1}`;
  const bands = new Map(shifts.map((shift) => [`${shift.left} ${shift.arrived}`, shift]));
  const element = plot(`Cycles in each of ${count(runs.length, "run")}`, () => ({
    traces: groups.flatMap((group, index) => group.flatMap(traces(group, index))),
    x: { tickvals: ticks, ticktext: ticks.map(tickText), showgrid: false, range: [-0.5, runs.length - 0.5] },
    y: { title: { text: column.emulated ? "emulated cycles" : "cycles" }, rangemode: "tozero" },
    shapes: [...bands.values()].map(band),
  }));
  element.style.setProperty("--lines", groups.flatMap((group) => legend(group[0], group)).length); // For the legend.
  const shared = groups.filter((group) => group.length > 1);
  const names = (group) => h("li", {}, `One line: ${group.map((line) => arrows(line.name)).join(", ")}`);
  return h("div", {}, element, h("ul.muted.small", {}, shared.map(names)));
}
