// What the table holds: its cells, how they differ, and which rows a view keeps, in what order.
"use strict";

const MEASURES = ["latency", "throughput"];

/** One row for each form that a chosen column has. */
async function loadRows(forms, columns, base) {
  if (!columns.length) return [];
  const files = [`against-${base.index}`, ...columns.map((column) => `column-${column.index}`)];
  const [against, ...cellsOf] = await Promise.all(files.map(load));
  const row = (form) => {
    const differences = columns.map((column) => against[column.index]?.[form.index] ?? {});
    const sizes = differences.flatMap((one) => Object.values(one).map(([, size]) => Math.abs(size)));
    return {
      form,
      cells: cellsOf.map((cells) => cells[form.index]),
      differences,
      largest: Math.max(-1, ...sizes),
    };
  };
  return forms.map(row).filter(({ cells }) => cells.some(Boolean));
}

/** Every word must be in the form's name, opcode or extension. A word with * must match a whole word. */
function searchFor(query) {
  const tests = words(query.toLowerCase()).map((word) => {
    if (!word.includes("*")) return (form) => form.text.includes(word);
    return (form) => form.words.some((candidate) => matchesGlob(candidate, word.split("*")));
  });
  return (form) => tests.every((test) => test(form));
}

function words(text) {
  return text.split(/[\s,]+/).filter(Boolean);
}

function matchesGlob(word, pieces) {
  if (!word.startsWith(pieces[0])) return false;
  let at = pieces[0].length;
  for (const piece of pieces.slice(1, -1)) {
    at = word.indexOf(piece, at);
    if (at < 0) return false;
    at += piece.length;
  }
  return word.slice(at).endsWith(pieces.at(-1));
}

function filterRows(rows) {
  const found = searchFor(view.get("q"));
  const [extension, having, lacking, differing] = ["ext", "with", "without", "differ"].map((name) =>
    view.get(name),
  );
  return rows.filter(
    ({ form, largest }) =>
      (!extension || form.extension === extension) &&
      (!having || form.operands.includes(having)) &&
      (!lacking || !form.operands.includes(lacking)) &&
      (!differing || largest >= 0) &&
      found(form),
  );
}

/** The view's `sort` is "form", "extension", "difference" or "CPU.measure", with "-" first for descending. */
function sortRows(rows, columns) {
  const sign = view.get("sort").startsWith("-") ? -1 : 1;
  const key = sortKey(view.get("sort").replace(/^-/, ""), columns);
  // Rows with nothing to sort by come last either way.
  const order = (a, b) => (a.key === null) - (b.key === null) || sign * ((a.key > b.key) - (a.key < b.key));
  return rows
    .map((row) => ({ row, key: key(row) }))
    .sort(order)
    .map(({ row }) => row);
}

function sortKey(name, columns) {
  if (name === "form") return (row) => row.form.index;
  if (name === "extension") return (row) => row.form.extension;
  if (name === "difference") return (row) => row.largest;
  const [key, measure] = name.split(".");
  const at = columns.findIndex((column) => column.key === key);
  if (at >= 0 && MEASURES.includes(measure)) {
    return (row) => {
      const cycles = (row.cells[at]?.[measure] ?? []).flatMap((figure) => figure.cycles ?? []);
      return cycles.length ? Math.max(...cycles) : null;
    };
  }
  // Whoever types "or" wants `or` before `andor` and `por`.
  const typed = words(view.get("q").toLowerCase())[0] ?? "";
  const nearness = (form) => (form.words[0] === typed ? 0 : form.text.startsWith(typed) ? 1 : 2);
  // A CPU skips every extension that it lacks, and those rows would bury the rest.
  const hasFigures = (cells) => cells.some((cell) => cell && !cell.status);
  return ({ form, cells }) => nearness(form) + (hasFigures(cells) ? 0 : 3);
}
