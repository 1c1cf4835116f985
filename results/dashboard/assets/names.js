// Finds the forms that a text names, as the commands do. The ways to write an instruction are in the ISA's
// notation, which the site is built with; this follows targets/naming.py and targets/spellings.py.
"use strict";

const MAX_NAME_CHARACTERS = 200;

/** The forms of one ISA, by their names. */
class Names {
  constructor(forms, notation) {
    const compiled = (rules) => rules.map(([pattern, text]) => [new RegExp(pattern, "g"), text]);
    this.forms = forms;
    this.notation = notation;
    this.rewrites = compiled(notation.rewrites);
    this.alternatives = compiled(notation.readings);
    this.meanings = notation.operands.map(([pattern, text]) => [whole(pattern), text]);
    this.operand = new RegExp(notation.operand, "g");
    this.intrinsics = new Map(Object.entries(notation.intrinsics));
    this.byName = groupedBy(forms, (form) => form.name.toLowerCase());
    this.byMnemonic = groupedBy(forms, (form) => form.mnemonic.toLowerCase());
    this.formWords = new Map();
  }

  find(what) {
    if (!what.trim() || what.length > MAX_NAME_CHARACTERS) return [];
    const text = tidy(what);
    const ways = [
      () => this.byMnemonic.get(text) ?? this.byName.get(text) ?? [],
      () => this.forms.filter((form) => form.opcode?.toLowerCase() === text),
      () => (this.intrinsics.get(intrinsicIn(text)) ?? []).flatMap((name) => this.byName.get(name) ?? []),
      () => (/[*?[]/.test(text) ? this.ofGlob(text) : []),
      () => this.spelled(text),
    ];
    return firstFound(ways, (way) => way());
  }

  /** Names that `find` takes. */
  nearest(what) {
    const text = tidy(what.slice(0, MAX_NAME_CHARACTERS));
    if (intrinsicIn(text) && this.intrinsics.size)
      return closest(intrinsicIn(text), this.intrinsics.keys(), 6);
    const texts = this.readings(text);
    const formsOf = (reading) => this.byMnemonic.get(this.wordsOf(reading).mnemonic);
    const known = texts.find(formsOf);
    if (!known) return closest(this.wordsOf(texts[0]).mnemonic, this.byMnemonic.keys(), 6);
    const names = formsOf(known).map((form) => form.name);
    return closest(known, names, 4);
  }

  ofGlob(pattern) {
    const glob = globPattern(pattern);
    const wordsOf = (form) =>
      pattern.includes(" ") ? [form.name] : [form.name, form.name.split(" ")[0], form.mnemonic, form.opcode];
    return this.forms.filter((form) => wordsOf(form).some((word) => word && glob.test(word)));
  }

  spelled(text) {
    const readings = this.readings(text).map((reading) => this.wordsOf(reading));
    const found = firstFound([this.wholly, this.inPart], (find) =>
      firstFound(readings, (words) => {
        const glob = words.mnemonic.includes("*") && globPattern(words.mnemonic);
        const mnemonics = glob
          ? [...this.byMnemonic.keys()].filter((one) => glob.test(one))
          : [words.mnemonic];
        return mnemonics.flatMap((one) => find.call(this, words, this.byMnemonic.get(one) ?? []));
      }),
    );
    // With no mnemonic, as in `zmm {k}` or `lock`, it is a part of any form.
    const { prefixes, mnemonic: first, operands } = readings[0];
    const isPart = first ? first.search(this.notation.kinds) === 0 : prefixes.length > 0;
    if (found.length || this.byMnemonic.has(first) || !isPart) return found;
    const all = [...(first.match(this.operand) ?? []), ...operands];
    return this.inPart({ prefixes, mnemonic: "", operands: all }, this.forms);
  }

  readings(text) {
    let found = [this.rewrites.reduce((sofar, rule) => sofar.replace(...rule), text)];
    for (const rule of this.alternatives)
      found = [...new Set([...found, ...found.map((one) => one.replace(...rule))])];
    return found;
  }

  wordsOf(text) {
    const words = text.toLowerCase().split(" ");
    const at = [...words, ""].findIndex((word) => !this.notation.prefixes.includes(word));
    const operands = words.slice(at + 1).join(" ");
    return {
      prefixes: [...new Set(words.slice(0, at))].sort(),
      mnemonic: words[at] ?? "",
      operands: operands.match(this.operand) ?? [],
    };
  }

  wordsOfForm(form) {
    if (!this.formWords.has(form)) this.formWords.set(form, this.wordsOf(form.name));
    return this.formWords.get(form);
  }

  /** Of the forms that have just these operands, the likeliest. The last operand weighs most. */
  wholly(words, forms) {
    const wanted = words.operands.map((operand) => this.choices(operand).map(whole));
    const ranked = groupedBy(forms, (form) => {
      const { prefixes, operands } = this.wordsOfForm(form);
      if (prefixes.join() !== words.prefixes.join() || operands.length !== wanted.length) return null;
      const ranks = wanted.map((choices, at) => choices.findIndex((choice) => choice.test(operands[at])));
      return ranks.includes(-1) ? null : ranks.reverse().join();
    });
    ranked.delete(null);
    return ranked.get([...ranked.keys()].sort()[0]) ?? [];
  }

  /** The forms that have these operands in this order, masked or not, among others. */
  inPart(words, forms) {
    const wanted = words.operands.map((one) => whole(`(?:${this.choices(one).join("|")})(?:\\{\\w+\\})*`));
    return forms.filter((form) => {
      const { prefixes, operands } = this.wordsOfForm(form);
      const isShorter = wanted.length < operands.length || !(wanted.length && words.mnemonic);
      const matched = operands.reduce((sofar, operand) => sofar + Boolean(wanted[sofar]?.test(operand)), 0);
      return isShorter && matched === wanted.length && words.prefixes.every((one) => prefixes.includes(one));
    });
  }

  /** Patterns for what an operand may be in a form's name, the likeliest first. */
  choices(operand) {
    const [, core, decoration] = operand.match(/^(.+?)((?:\{\w+\})*)$/);
    let either = (core.match(/[^/]+|^\/$/g) ?? []).map((one) => [escaped(one), ...this.meaningsOf(one)]);
    if (either.length > 1) either = either.map((one) => [one.slice(0, 2).join("|"), ...one.slice(2)]);
    return Array.from(
      { length: Math.max(0, ...either.map((one) => one.length)) },
      (_, at) => `(?:${either.flatMap((one) => one[at] ?? []).join("|")})${escaped(decoration)}`,
    );
  }

  meaningsOf(word) {
    if (/^-?(0x[\da-f]+|\d+)$/.test(word)) {
      const value = word.startsWith("-") ? -BigInt(word.slice(1)) : BigInt(word);
      const range = this.notation.numbers.find(
        ([low, high]) => BigInt(low) <= value && value <= BigInt(high),
      );
      return [`${value}|${escaped(word)}`, ...(range?.[2].split(" ") ?? [])];
    }
    const rule = this.meanings.find(([pattern]) => pattern.test(word));
    return rule ? word.replace(...rule).split(" ") : [];
  }
}

function tidy(text) {
  return text.trim().toLowerCase().replace(/\s+/g, " ").replace(/ ?, ?/g, ", ");
}

function intrinsicIn(text) {
  return text.match(/^(_\w+) ?(\(.*\))?;?$/)?.[1] ?? "";
}

function whole(pattern) {
  return new RegExp(`^(?:${pattern})$`);
}

function escaped(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** A shell's glob. What lies between two stars is matched only at its first place, so none takes long. */
function globPattern(glob) {
  const piece = (text) =>
    text.replace(/\[(!?)((?:\w|0-9|a-z)+)\]|./g, (one, not, set) =>
      set ? `[${not && "^"}${set}]` : one === "?" ? "." : escaped(one),
    );
  const [first, ...rest] = glob.split("*").map(piece);
  const last = rest.length ? `.*${rest.pop()}` : "";
  return new RegExp(`^${first}${rest.map((one, at) => `(?=(.*?${one}))\\${at + 1}`).join("")}${last}$`, "i");
}

function groupedBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function firstFound(items, find) {
  for (const item of items) {
    const found = find(item);
    if (found.length) return found;
  }
  return [];
}

/** By the share of neighbouring letters that they have in common with `text`. */
function closest(text, names, most) {
  const pairs = (name) => new Set(` ${name}`.split("").map((letter, at) => letter + (name[at] ?? " ")));
  const ours = pairs(text);
  const likeness = (theirs) => [...theirs].filter((one) => ours.has(one)).length / (ours.size + theirs.size);
  return [...names]
    .map((name) => [likeness(pairs(name)), name])
    .sort(([one], [other]) => other - one)
    .slice(0, most)
    .map(([, name]) => name);
}
