// How figures and changes are written, so that a doubtful number looks doubtful on every page.
"use strict";

function cyclesText(cycles) {
  return cycles.toFixed(cycles >= 99.95 ? 0 : cycles >= 9.995 ? 1 : 2);
}

function rounded(number, decimals) {
  return Number(number.toFixed(decimals));
}

/** One figure, or the lowest and the highest of several. Each has `cycles`, and perhaps `stable` and `kind`. */
function figureRange(figures) {
  if (!figures.length) return null;
  const timed = figures.filter((figure) => figure.cycles !== null).sort((a, b) => a.cycles - b.cycles);
  if (!timed.length) return oneFigure(figures[0]);
  const [low, high] = [timed[0], timed.at(-1)];
  if (high.cycles - low.cycles > Math.max(0.05, 0.02 * high.cycles))
    return [oneFigure(low), h("span.muted", {}, " – "), oneFigure(high)];
  // One number stands for them all, so it carries the doubts of each.
  const kind = timed.some((figure) => figure.kind === "at_most") ? "at_most" : "exact";
  return oneFigure({ ...high, kind, stable: timed.every((figure) => figure.stable !== false) });
}

function oneFigure({ cycles, stable = true, kind }) {
  const bound = kind === "at_most";
  const doubts = [
    !stable && "Unstable: do not rely on it.",
    bound && "At most: it includes helper instructions that the snippet needed.",
    kind === "independent" && "The output does not wait for this input.",
  ];
  const value = cycles === null ? (kind === "independent" ? "indep." : "no value") : cyclesText(cycles);
  const text = `${bound ? "≤" : ""}${value}${stable ? "" : "?"}`;
  const style = stable ? (bound || cycles === null ? ".bound" : "") : ".unstable";
  return h(`span.figure${style}`, { title: doubts.filter(Boolean).join(" ") || null }, text);
}

function figureLegend(...more) {
  const entries = [
    ...more,
    [h("span.figure.bound", {}, "≤4"), "at most"],
    [h("span.figure.unstable", {}, "4?"), "unstable"],
    [h("span.figure.bound", {}, "indep."), "does not wait"],
  ];
  return h(
    "ul.legend",
    {},
    entries.map(([sample, meaning]) => h("li", {}, sample, " ", meaning)),
  );
}

/** The direction is in the arrow as well as in the colour. */
function direction(slower, text) {
  return h(slower ? "span.pill.slower" : "span.pill.faster", {}, slower ? "▲ " : "▼ ", text);
}

/** How many times as slow or as fast; an arrow beside it says which. */
function changeText(before, after) {
  const [low, high] = [Math.min(before, after), Math.max(before, after)];
  // Next to no cycles are mostly noise, and so would be a ratio to them.
  if (low < 0.1) return `${after > before ? "+" : "−"}${cyclesText(high - low)} cycles`;
  return `${rounded(high / low, high < 3 * low ? 2 : high < 30 * low ? 1 : 0)}×`;
}

/** Stands under a latency, if a long chain of the form is slower. */
function fullScheduler(figures) {
  const title = "A chain that is long enough to fill the scheduler runs at this latency.";
  return figures?.length > 0 && h("div.full-scheduler", { title }, figureRange(figures), " full sched.");
}

function trappedBadge() {
  return h("span.badge.warning", { title: "This is the time of a hypervisor or the kernel" }, "trapped");
}

function arrows(figureName) {
  return figureName.replace(" -> ", " → ");
}

/** When the figures were measured, for a tooltip. One with no `run` is of the column's last. */
function datesOf(figures, column) {
  const runs = new Set(figures.map((figure) => figure.run ?? column.runs.length - 1));
  return [...runs].map((at) => `From run ${runName(column.runs[at])}`).join("\n");
}
