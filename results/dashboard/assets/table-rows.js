// What the table holds: its cells, how they differ, and which rows a view keeps, in what order.
"use strict";

const MEASURES = ["latency", "throughput"];

/** One row for each form that a chosen column has. */
async function loadRows(forms, columns, base) {
  if (!columns.length) return [];
  const files = [`against-${base.index}`, ...columns.map((column) => `column-${column.index}`)];
  const [against, ...cellsOf] = await Promise.all(files.map(load));
  const row = (form) => ({
    form,
    cells: cellsOf.map((cells) => cells[form.index]),
    baseCell: cellsOf[columns.indexOf(base)][form.index],
    differences: columns.map((column) => against[column.index]?.[form.index] ?? []),
  });
  return forms.map(row).filter(({ cells }) => cells.some(Boolean));
}

/** Whether the view keeps only forms that differ. One column has nothing to differ from. */
function keepsDifferences(columns) {
  return columns.length > 1 && Boolean(view.get("differ") || view.get("way"));
}

/** Differences come worst first, unless the reader chooses another order. */
function sortOrder(columns) {
  return view.get("sort") || (keepsDifferences(columns) ? "-difference" : "");
}

/** Of some [figure, size, before, after, trapped], the largest that goes the way that the view asks for. */
function largestOf(differences) {
  const sign = { slower: 1, faster: -1 }[view.get("way")];
  let largest = null;
  for (const one of differences)
    if ((!sign || Math.sign(one[1]) === sign) && !(Math.abs(largest?.[1]) >= Math.abs(one[1]))) largest = one;
  return largest;
}

/** The forms that a query names as a command would take it. Failing that, each word may be a name. */
function namedBy(query, names) {
  const named = names.find(query);
  const each = named.length ? [named] : words(query).map((word) => names.find(word));
  // In `lock add sub reg64`, the first and the last word narrow the search.
  const { kinds, prefixes } = names.notation;
  const isPart = (word) => word.search(kinds) === 0 || prefixes.includes(word);
  const isList =
    named.length || (each.every((forms) => forms.length) && !words(query.toLowerCase()).some(isPart));
  return new Set(isList ? each.flat() : []);
}

/**
 * Every word must be in the form's name, opcode or extension. A word with * must match a whole word.
 * Of several mnemonics, a form needs only one.
 */
function searchFor(query, forms) {
  const typed = words(query.toLowerCase());
  const fits = (word) => {
    const glob = word.includes("*") && globPattern(word);
    return glob ? (other) => glob.test(other) : (other) => other === word;
  };
  // Some words are both a mnemonic and an operand, as AArch64's lsl is.
  const isMnemonic = (word) => {
    const test = fits(word);
    return forms.some((form) => test(form.mnemonic)) && !forms.some((form) => form.operands.some(test));
  };
  const mnemonics = typed.length > 1 ? typed.filter(isMnemonic) : [];
  const choices = mnemonics.length > 1 ? mnemonics : [];
  const tests = typed
    .filter((word) => !choices.includes(word))
    .map((word) => {
      const test = fits(word);
      return word.includes("*") ? (form) => form.words.some(test) : (form) => form.text.includes(word);
    });
  const alternatives = choices.map(fits);
  if (choices.length) tests.push((form) => alternatives.some((test) => test(form.mnemonic)));
  return (form) => tests.every((test) => test(form));
}

function searchable(form, index) {
  const text = [form.name, form.opcode, form.extension].filter(Boolean).join(" ").toLowerCase();
  return { ...form, index, text, words: words(text) };
}

function words(text) {
  return text.split(/[\s,]+/).filter(Boolean);
}

function filterRows(rows, columns, named) {
  const found = searchFor(
    view.get("q"),
    rows.map((row) => row.form),
  );
  const [extension, having, lacking] = ["ext", "with", "without"].map((name) => view.get(name));
  const differing = keepsDifferences(columns);
  return rows.filter(
    ({ form, differences }) =>
      (!extension || form.extension === extension) &&
      (!having || form.operands.includes(having)) &&
      (!lacking || !form.operands.includes(lacking)) &&
      (!differing || largestOf(differences.flat())) &&
      (named.has(form) || found(form)),
  );
}

/**
 * The view's `sort` is "form", "extension", "difference" or "CPU.measure", with "-" first for descending.
 * A form that the search names exactly comes first in any order.
 */
function sortRows(rows, columns, named) {
  const sign = sortOrder(columns).startsWith("-") ? -1 : 1;
  const key = sortKey(sortOrder(columns).replace(/^-/, ""), columns, named);
  const isNamed = (form) => named.size === 1 && named.has(form);
  // Rows with nothing to sort by come last either way.
  const order = (a, b) => (a.key === null) - (b.key === null) || sign * ((a.key > b.key) - (a.key < b.key));
  return rows
    .map((row) => ({ row, key: key(row) }))
    .sort((a, b) => isNamed(b.row.form) - isNamed(a.row.form) || order(a, b))
    .map(({ row }) => row);
}

function sortKey(name, columns, named) {
  if (name === "form") return (row) => row.form.index;
  if (name === "extension") return (row) => row.form.extension;
  if (name === "difference") {
    return (row) => {
      const [, size, , , trapped] = largestOf(row.differences.flat()) ?? [];
      // Trapped forms would lead, and say nothing of the core. Their keys are all below the others'.
      return size ? (trapped ? -1 / Math.abs(size) : Math.abs(size)) : null;
    };
  }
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
  const nearness = (form) =>
    named.has(form) ? 0 : form.mnemonic === typed ? 1 : form.mnemonic.startsWith(typed) ? 2 : 3;
  // A CPU skips every extension that it lacks, and those rows would bury the rest.
  const hasFigures = (cells) => cells.some((cell) => cell && !cell.status);
  // What a name finds may be mostly forms that only an imported table has.
  const lacks = (row) => named.has(row.form) && !hasFigures([row.baseCell]);
  return (row) => nearness(row.form) + (hasFigures(row.cells) ? 0 : 4) + lacks(row) / 2;
}
